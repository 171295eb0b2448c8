/*
 * statement.c
 *		The statement of a dml step, and the tables that its rows may come from.
 *
 * Conditions are added to the raw statement, but only the analyzed one says what
 * a name means, so the two are walked side by side.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"

#include "base/errors.h"
#include "dml/statement.h"
#include "query/analysis.h"
#include "query/parse.h"
#include "query/plans.h"
#include "query/tree.h"

#define RANGE_ALIAS "stride range"

/* Each one that is weighed costs a plan. */
#define MAX_OWN_CONDITIONS 32

/* One query in both forms, within those that enclose it. */
typedef struct Scope
{
	Node	   *raw;
	Query	   *query;
	struct Scope *outer;
} Scope;

typedef struct ConditionTrial
{
	Statement  *statement;
	bool		is_volatile;
} ConditionTrial;

void
refuse_statement(const char *obstacle, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot split a statement %s", obstacle),
			 errhint("%s", hint)));
}

DmlStatement *
dml_statement_analyze(const char *text, Bindings *params)
{
	DmlStatement *statement = palloc0(sizeof(DmlStatement));
	ErrorContextCallback scope;
	List	   *rewritten;

	*statement = (DmlStatement) {text, parse_statement(text, "SQL of a dml step"), params};
	if (!is_dml_or_query(statement->raw->stmt) || IsA(statement->raw->stmt, SelectStmt))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("statement of a dml step must be UPDATE, DELETE, INSERT or MERGE"),
				 errhint("Run any other statement in a tasklet.")));

	sql_scope_begin(&scope, text);
	statement->query = parse_analyze_withcb(copyObject(statement->raw), text, bindings_setup_parser, params, NULL);
	rewritten = QueryRewrite(copyObject(statement->query));
	error_scope_end(&scope);

	if (list_length(rewritten) != 1 || linitial_node(Query, rewritten)->querySource != QSRC_ORIGINAL)
		refuse_statement("whose target has a rule for it",
						 "Write the rule's statements as steps of their own, or use a chunk step with a sql_writer.");
	if (statement->query->returningList != NIL)
		refuse_statement("with RETURNING",
						 "Nobody would get the rows.  Leave it out, or keep them: "
						 "WITH changed AS (... RETURNING *) INSERT INTO log SELECT * FROM changed.");
	if (tree_find(statement->raw->stmt, T_CurrentOfExpr) != NIL)
		refuse_statement("with WHERE CURRENT OF", "A job cannot see the cursor.  Select the rows by a condition.");
	statement->rewritten = linitial(rewritten);
	statement->uses = table_uses_of((Node *) statement->rewritten, USED_BY_STATEMENT);
	return statement;
}

static List *sources_in(Scope *scope, List *levels);

static List *
with_level(List *levels, Query *query, int entry)
{
	Level	   *level = palloc(sizeof(Level));

	*level = (Level) {query, entry};
	return lappend(list_copy(levels), level);
}

static List *
sources_in_subquery(Scope *outer, Node *raw, Query *query, List *levels)
{
	Scope		scope = {raw, query, outer};

	return sources_in(&scope, levels);
}

/* A range would also cut the rows that another reference sees. */
static List *
sources_in_cte(Scope *scope, const RangeTblEntry *entry, List *levels)
{
	CommonTableExpr *raw = NULL;

	for (Index i = 0; i < entry->ctelevelsup; i++)
		scope = scope->outer;
	foreach_ptr(CommonTableExpr, cte, (*statement_parts(scope->raw).with)->ctes)
	{
		if (strcmp(cte->ctename, entry->ctename) == 0)
			raw = cte;
	}
	foreach_ptr(CommonTableExpr, cte, scope->query->cteList)
	{
		if (raw != NULL && strcmp(cte->ctename, entry->ctename) == 0 &&
			cte->cterefcount == 1 && !cte->cterecursive)
			return sources_in_subquery(scope, raw->ctequery, (Query *) cte->ctequery, levels);
	}
	return NIL;
}

static Source *
make_source(List *levels, RangeVar *name, Node **place, Node **where)
{
	Source	   *source = palloc(sizeof(Source));
	Level	   *level = llast(levels);

	*source = (Source) {levels, rt_fetch(level->entry, level->query->rtable), name, place, where};
	return source;
}

static List *
sources_in_from(Scope *scope, List *levels)
{
	StatementParts parts = statement_parts(scope->raw);
	Query	   *query = scope->query;
	List	   *sources = NIL;
	int			number = 0;

	/* Each entry of FROM made one entry of the range table, in order. */
	foreach_ptr(NodePtr, place, parts.from_entries)
	{
		RangeTblEntry *entry;
		List	   *inner;

		do
			entry = list_nth(query->rtable, number++);
		while (number == query->resultRelation || entry->rtekind == RTE_JOIN);
		inner = with_level(levels, query, number);

		if (entry->rtekind == RTE_RELATION && IsA(*place, RangeVar))
			sources = lappend(sources, make_source(inner, (RangeVar *) *place, place,
												   has_aliased_join(query) ? NULL : parts.where));
		else if (entry->rtekind == RTE_CTE)
			sources = list_concat(sources, sources_in_cte(scope, entry, inner));
		else if (IsA(*place, RangeSubselect))
			sources = list_concat(sources, sources_in_subquery(scope, ((RangeSubselect *) *place)->subquery,
															   entry->subquery, inner));
	}
	return sources;
}

static List *
sources_in(Scope *scope, List *levels)
{
	StatementParts parts = statement_parts(scope->raw);
	Query	   *query = scope->query;
	List	   *sources;

	check_stack_depth();
	if (query->commandType == CMD_INSERT && query->jointree->fromlist != NIL)
	{
		int			number = linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex;
		Query	   *select = rt_fetch(number, query->rtable)->subquery;

		return select == NULL ? NIL :
			sources_in_subquery(scope, ((InsertStmt *) scope->raw)->selectStmt, select,
								with_level(levels, query, number));
	}

	sources = sources_in_from(scope, levels);
	if ((query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE) && !query->hasModifyingCTE)
		sources = lcons(make_source(with_level(levels, query, query->resultRelation),
									parts.target, NULL, parts.where),
						sources);
	return sources;
}

/* "over" is an alias, or else a table's name. */
static List *
sources_named(List *sources, const char *over)
{
	RangeVar   *name = parse_table_name(over);
	List	   *by_alias = NIL;
	List	   *by_table = NIL;

	foreach_ptr(Source, source, sources)
	{
		if (name->schemaname == NULL && strcmp(source->entry->eref->aliasname, name->relname) == 0)
			by_alias = lappend(by_alias, source);
		else if (source->entry->relid == RangeVarGetRelid(name, NoLock, true) ||
				 (name->schemaname == NULL && strcmp(source->name->relname, name->relname) == 0))
			by_table = lappend(by_table, source);
	}
	if (by_alias == NIL && by_table == NIL)
		refuse_statement(psprintf("over \"%s\"", over),
						 "Leave out \"over\", or name a table that the statement updates, deletes from, or has "
						 "in FROM or USING, outside any set operation.");
	return by_alias ? by_alias : by_table;
}

Source *
target_as_source(const DmlStatement *statement)
{
	List	   *sources = sources_in_subquery(NULL, statement->raw->stmt, statement->query, NIL);
	Source	   *first = sources ? linitial(sources) : NULL;

	return first != NULL && source_is_target(first) && list_length(first->levels) == 1 ? first : NULL;
}

List *
find_sources(const DmlStatement *statement, const char *over)
{
	List	   *sources = sources_in_subquery(NULL, statement->raw->stmt, statement->query, NIL);
	Source	   *target = target_as_source(statement);

	if (over != NULL)
		return sources_named(sources, over);
	return target ? list_make1(target) : sources;
}

SelectStmt *
select_from_source(const Source *source, List *targets, Node *condition)
{
	SelectStmt *select = make_select(targets, list_make1(source->name));

	select->whereClause = condition;
	return select;
}

Query *
source_query(const Source *source)
{
	SelectStmt *select = select_from_source(source, list_make1(make_target(make_column(NULL, NULL), NULL)), NULL);

	return linitial(statement_queries(statement_create((Node *) select, "", bindings_copy(NULL), 0)));
}

bool
source_is_remote(const Source *source)
{
	return !plan_is_local(statement_plan(statement_create((Node *) select_from_source(source, NIL, NULL), "",
														  bindings_copy(NULL), 0)));
}

char *
source_column_name(const Source *source, AttrNumber column)
{
	return strVal(list_nth(source->entry->eref->colnames, column - 1));
}

Node *
source_column(const Source *source, const char *name)
{
	ColumnRef  *ref = (ColumnRef *) make_column(source->entry->eref->aliasname, name);

	if (source->name->alias == NULL && source->name->schemaname != NULL)
		ref->fields = lcons(makeString(source->name->schemaname), ref->fields);
	return (Node *) ref;
}

static void
analyze_condition(void *arg)
{
	ConditionTrial *trial = arg;

	trial->is_volatile = contain_volatile_functions(linitial(statement_queries(trial->statement)));
}

List *
own_conditions(const DmlStatement *statement, const Source *source)
{
	bool		has_with = tree_find(statement->raw->stmt, T_CommonTableExpr) != NIL;
	List	   *conditions = NIL;

	foreach_ptr(Node, condition, source->where ? conjuncts_of(*source->where) : NIL)
	{
		Node	   *select = (Node *) select_from_source(source, NIL, condition);
		ConditionTrial trial = {statement_create(select, statement->text, statement->params, 0), false};
		ErrorData  *error;

		/* A subquery's table might be the name of a WITH query. */
		if (list_length(conditions) == MAX_OWN_CONDITIONS || (has_with && tree_find(select, T_SubLink) != NIL))
			continue;
		error = try_in_subtransaction(analyze_condition, &trial);
		if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
			ReThrowError(error);
		if (error == NULL && !trial.is_volatile)
			conditions = lappend(conditions, condition);
	}
	return conditions;
}

Node *
hide_from_planner(Node *condition)
{
	CaseExpr   *choice = makeNode(CaseExpr);
	CaseWhen   *when = makeNode(CaseWhen);

	when->expr = (Expr *) condition;
	when->result = (Expr *) make_boolean(true);
	when->location = choice->location = -1;
	choice->args = list_make1(when);
	return (Node *) choice;
}

Node *
statement_with_condition(const DmlStatement *statement, const Source *source, Node *condition, List *hidden)
{
	Node	  **place = source->where ? source->where : source->place;
	Node	   *original = *place;
	Node	   *copy;

	if (source->where != NULL)
	{
		foreach_ptr(Node, part, conjuncts_of(original))
			condition = make_and(condition, list_member_ptr(hidden, part) ? hide_from_planner(part) : part);
	}
	else
	{
		/* A join to one row of no columns, which the planner removes. */
		JoinExpr   *join = makeNode(JoinExpr);

		join->jointype = JOIN_INNER;
		join->larg = original;
		join->rarg = make_subquery(make_select(NIL, NIL), RANGE_ALIAS, false);
		join->quals = condition;
		condition = (Node *) join;
	}
	*place = condition;
	copy = (Node *) copyObject(statement->raw);
	*place = original;
	return copy;
}

void
add_returning(Node *raw, List *targets)
{
	Node	   *statement = IsA(raw, RawStmt) ? ((RawStmt *) raw)->stmt : raw;

	if (targets == NIL)
		return;
	if (IsA(statement, UpdateStmt))
		set_returning_list((UpdateStmt *) statement, targets);
	else if (IsA(statement, DeleteStmt))
		set_returning_list((DeleteStmt *) statement, targets);
	else if (IsA(statement, InsertStmt))
		set_returning_list((InsertStmt *) statement, targets);
}

List *
returning_all(const DmlStatement *statement)
{
	const Query *query = statement->query;

	return list_make1(make_target(make_column(rt_fetch(query->resultRelation, query->rtable)->eref->aliasname, NULL), NULL));
}
