/*
 * source.c
 *		Finding the relations that a statement might be ranged over.
 *
 * The range is added to the raw statement, but only the analyzed one says what
 * a name means, so the two are walked side by side.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "parser/parsetree.h"

#include "dml/split.h"

#define RANGE_ALIAS "stride range"

/* One query in both forms, within those that enclose it. */
typedef struct Scope
{
	Node	   *raw;
	Query	   *query;
	struct Scope *outer;
} Scope;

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

/* The alias of a join hides the names within it. */
static bool
has_aliased_join(const Query *query)
{
	foreach_ptr(RangeTblEntry, entry, query->rtable)
	{
		if (entry->rtekind == RTE_JOIN && entry->alias != NULL)
			return true;
	}
	return false;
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
		refuse_split(psprintf("over \"%s\"", over),
					 "It is not a table that the statement updates, deletes from or has in FROM or USING.  "
					 "A table within a condition, a set operation, or a WITH query that is recursive "
					 "or used twice, cannot be ranged; nor can the target of INSERT or MERGE.",
					 "Name another table in \"over\", or leave it out.");
	return by_alias ? by_alias : by_table;
}

/* In the order in which to try them; never empty. */
List *
find_sources(const DmlStatement *statement, const char *over)
{
	List	   *sources = sources_in_subquery(NULL, statement->raw->stmt, statement->query, NIL);
	Source	   *first = sources ? linitial(sources) : NULL;

	if (over != NULL)
		return sources_named(sources, over);
	if (first != NULL)
		return first->place == NULL && list_length(first->levels) == 1 ? list_make1(first) : sources;

	if (query_find((Node *) statement->query, T_SetOperationStmt) != NIL)
		refuse_split("that takes its rows from UNION, INTERSECT or EXCEPT",
					 "A range of one branch would be combined with all rows of the others.",
					 "Run one statement for each branch of UNION ALL.  For the others, use a chunk step "
					 "with a cursor_reader.");
	refuse_split("that has no table to range over",
				 "Its rows come from VALUES, a function, a sample, or a WITH query that is not used exactly once.",
				 "Use a chunk step with a cursor_reader, or run it whole in a tasklet.");
}

/* SELECT * FROM the source, with views expanded. */
Query *
source_query(const Source *source)
{
	SelectStmt *select = make_select(list_make1(make_target(make_column(NULL, NULL), NULL)),
									 list_make1(source->name));

	return linitial(statement_queries(statement_create((Node *) select, "", bindings_copy(NULL), 0)));
}

char *
source_column_name(const Source *source, AttrNumber column)
{
	return strVal(list_nth(source->entry->eref->colnames, column - 1));
}

/* A reference that means this column wherever the range is put. */
Node *
source_column(const Source *source, AttrNumber column)
{
	ColumnRef  *ref = (ColumnRef *) make_column(source->entry->eref->aliasname,
												source_column_name(source, column));

	if (source->name->alias == NULL && source->name->schemaname != NULL)
		ref->fields = lcons(makeString(source->name->schemaname), ref->fields);
	return (Node *) ref;
}

/* A copy of the raw statement that sees only the source's rows that meet a condition. */
Node *
statement_with_condition(const DmlStatement *statement, const Source *source, Node *condition)
{
	Node	  **place = source->where ? source->where : source->place;
	Node	   *original = *place;
	Node	   *copy;

	if (source->where != NULL)
		*place = make_and(condition, original);
	else
	{
		/* A join to one row of no columns, which the planner removes. */
		JoinExpr   *join = makeNode(JoinExpr);

		join->jointype = JOIN_INNER;
		join->larg = original;
		join->rarg = make_subquery(make_select(NIL, NIL), RANGE_ALIAS, false);
		join->quals = condition;
		*place = (Node *) join;
	}
	copy = (Node *) copyObject(statement->raw);
	*place = original;
	return copy;
}
