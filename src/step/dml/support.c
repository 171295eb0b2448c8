/*
 * support.c
 *		Small things that the checks of a statement share.
 */
#include "postgres.h"

#include "access/relation.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "step/dml/split.h"

/* "what" goes on from "cannot split a statement". */
void
refuse_split(const char *what, const char *detail, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot split a statement %s", what),
			 errdetail("%s", detail),
			 errhint("%s", hint)));
}

typedef struct QuerySearch
{
	NodeTag		tag;
	List	   *found;
} QuerySearch;

static bool
search_query(Node *node, QuerySearch *search)
{
	if (node == NULL)
		return false;
	if (nodeTag(node) == search->tag)
		search->found = lappend(search->found, node);
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, search_query, search, 0);
	return expression_tree_walker(node, search_query, search);
}

/* All nodes of one kind in an analyzed tree, its subqueries included. */
List *
query_find(Node *query_or_expression, NodeTag tag)
{
	QuerySearch search = {tag, NIL};

	search_query(query_or_expression, &search);
	return search.found;
}

/* Of a raw or an analyzed condition. */
List *
conjuncts_of(Node *condition)
{
	List	   *conjuncts = NIL;

	if (!is_andclause(condition))
		return condition ? list_make1(condition) : NIL;
	foreach_ptr(Node, part, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, conjuncts_of(part));
	return conjuncts;
}

static bool
is_lossless_cast(const FuncExpr *call)
{
	switch (call->funcid)
	{
		case F_INT2_INT4:
		case F_INT2_INT8:
		case F_INT4_INT2:
		case F_INT4_INT8:
		case F_INT8_INT2:
		case F_INT8_INT4:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
			return true;
		case F_VARCHAR_VARCHAR_INT4_BOOL:
		case F_BPCHAR_BPCHAR_INT4_BOOL:
			/* Only an explicit cast cuts a string that is too long. */
			return call->funcformat == COERCE_IMPLICIT_CAST;
		default:
			return false;
	}
}

/* Removes casts that never make two values into one. */
Node *
strip_lossless_casts(Node *expression)
{
	if (expression == NULL)
		return NULL;
	if (IsA(expression, RelabelType))
		return strip_lossless_casts((Node *) ((RelabelType *) expression)->arg);
	if (IsA(expression, CoerceToDomain))
		return strip_lossless_casts((Node *) ((CoerceToDomain *) expression)->arg);
	if (IsA(expression, FuncExpr) && is_lossless_cast((FuncExpr *) expression))
		return strip_lossless_casts(linitial(((FuncExpr *) expression)->args));
	return expression;
}
