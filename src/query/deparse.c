/*
 * deparse.c
 *		From a raw tree to text with the same meaning.
 *
 * The server's deparser is nearly always faithful.  But it renames repeated
 * columns of a subquery, which to_jsonb() would show; it makes implied casts
 * explicit, which then truncate; and it names types whose schema the role may
 * be unable to use.  So its text is analyzed again, and trusted only if that
 * gives the same query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/analyze.h"
#include "utils/guc.h"
#include "utils/ruleutils.h"

#include "base/errors.h"
#include "query/deparse.h"
#include "query/tree.h"

typedef struct Reanalysis
{
	const char *sql;
	ParserSetupHook setup;
	void	   *arg;
	Query	   *query;
} Reanalysis;

/*
 * This passes by post_parse_analyze_hook.  A tree can hold locations in several
 * texts, and pg_stat_statements would cut up this one by them.
 */
Query *
analyze_tree(const RawStmt *raw, const char *text, ParserSetupHook setup, void *arg)
{
	ParseState *pstate = make_parsestate(NULL);
	ErrorContextCallback scope;
	Query	   *query;

	pstate->p_sourcetext = text;
	setup(pstate, arg);
	sql_scope_begin(&scope, text);
	query = transformTopLevelStmt(pstate, (RawStmt *) copyObject(raw));
	error_scope_end(&scope);
	free_parsestate(pstate);
	return query;
}

/* As in a dump: under other settings, a constant can be read back as another value. */
void
set_for_deparsing(void)
{
	static const char *const settings[][2] = {
		{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"},
		{"standard_conforming_strings", "on"}
	};

	for (int i = 0; i < (int) lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

const char *
deparse_query(const Query *query)
{
	const char *sql = pg_get_querydef((Query *) copyObject(query), false);

	return sql + strspn(sql, " ");
}

static List *
flattened_arguments(BoolExpr *expression)
{
	List	   *arguments = NIL;

	foreach_ptr(BoolExpr, argument, expression->args)
	{
		if (IsA(argument, BoolExpr) && argument->boolop == expression->boolop && expression->boolop != NOT_EXPR)
			arguments = list_concat(arguments, flattened_arguments(argument));
		else
			arguments = lappend(arguments, argument);
	}
	return arguments;
}

/* The text sorts by an expression, which the parser finds in the first column that has it. */
static void
sort_by_first_equal_column(List *targets)
{
	foreach_ptr(TargetEntry, target, targets)
	{
		TargetEntry *first = target->ressortgroupref != 0 ? tlist_member(target->expr, targets) : target;

		if (first != target && first->ressortgroupref == 0 && !contain_volatile_functions((Node *) target->expr))
		{
			first->ressortgroupref = target->ressortgroupref;
			target->ressortgroupref = 0;
		}
	}
}

/* Takes out of a query, in place, what its text can say in more than one way. */
static bool
drop_spelling(Node *node, bool *names_show)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query	   *query = (Query *) node;

		query->stmt_len = 0;
		if (query->groupingSets == NIL)
			sort_by_first_equal_column(query->targetList);
		foreach_ptr(WindowClause, window, query->windowClause)
			window->name = NULL;
		return query_tree_walker(query, drop_spelling, names_show, QTW_EXAMINE_RTES_BEFORE);
	}
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		entry->alias = NULL;
		entry->eref = makeAlias("", *names_show ? entry->eref->colnames : NIL);
		return false;
	}
	if (IsA(node, TargetEntry))
		((TargetEntry *) node)->resname = NULL;
	else if (IsA(node, JoinExpr))
	{
		((JoinExpr *) node)->alias = NULL;
		((JoinExpr *) node)->isNatural = false;
		((JoinExpr *) node)->usingClause = NIL;
	}
	else if (IsA(node, SubLink))
		((SubLink *) node)->operName = NIL;
	else if (IsA(node, BoolExpr))
		((BoolExpr *) node)->args = flattened_arguments((BoolExpr *) node);
	return expression_tree_walker(node, drop_spelling, names_show);
}

/* The names of a subquery's columns show in its rows, where those are used as values. */
static bool
uses_whole_records(const Query *query)
{
	foreach_ptr(Var, column, query_find((Node *) query, T_Var))
	{
		if (column->varattno == InvalidAttrNumber && column->vartype == RECORDOID)
			return true;
	}
	return false;
}

/* "varchar IN (...)" relabels an array, and comes back relabeling each element. */
static Node *
drop_relabeling(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, drop_relabeling, context, 0);
	if (IsA(node, RelabelType))
		return drop_relabeling((Node *) ((RelabelType *) node)->arg, context);
	node = expression_tree_mutator(node, drop_relabeling, context);
	if (IsA(node, ArrayCoerceExpr) && IsA(((ArrayCoerceExpr *) node)->elemexpr, CaseTestExpr))
		return (Node *) ((ArrayCoerceExpr *) node)->arg;
	if (IsA(node, ArrayExpr))
		((ArrayExpr *) node)->array_typeid = ((ArrayExpr *) node)->element_typeid = InvalidOid;
	return node;
}

static Node *
meaning_of(const Query *query, bool names_show)
{
	Node	   *meaning = drop_relabeling((Node *) copyObject(query), NULL);

	drop_spelling(meaning, &names_show);
	return meaning;
}

static void
reanalyze(void *arg)
{
	Reanalysis *again = arg;

	again->query = analyze_tree(parse_statement(again->sql, "deparsed query"), again->sql, again->setup, again->arg);
}

bool
text_means_query(const char *sql, ParserSetupHook setup, void *arg, const Query *query)
{
	Reanalysis	again = {sql, setup, arg};
	ErrorData  *error = try_in_subtransaction(reanalyze, &again);
	bool		names_show = uses_whole_records(query);

	if (error != NULL && error_is_interruption(error->sqlerrcode))
		ReThrowError(error);
	return error == NULL && equal(meaning_of(query, names_show), meaning_of(again.query, names_show));
}
