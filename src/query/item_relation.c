/*
 * item_relation.c
 *		The relation "items", in parse trees and in plans.
 *
 * "items" is a common table expression over the function stride.chunk_rows().
 * An ephemeral named relation would not survive Citus's planner, and called
 * functions could not see it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_func.h"

#include "pg_stride.h"
#include "query/item_relation.h"
#include "query/tree.h"

/* Names that the user's SQL will not use by chance. */
#define ROWS_ALIAS		"stride rows"
#define INDEX_COLUMN	"stride index"
#define VALUE_COLUMN	"stride column %d"

static Oid	chunk_rows_function;

bool
is_item_scan_function(Oid function)
{
	return function == chunk_rows_function;
}

bool
is_item_scan(const Plan *plan)
{
	const FunctionScan *scan = (const FunctionScan *) plan;
	FuncExpr   *call;

	if (!IsA(plan, FunctionScan) || scan->funcordinality || list_length(scan->functions) != 1)
		return false;
	call = (FuncExpr *) linitial_node(RangeTblFunction, scan->functions)->funcexpr;
	return IsA(call, FuncExpr) && is_item_scan_function(call->funcid);
}

/* With the index, it stands beside the items in a FROM list, so its columns must not have their names. */
static SelectStmt *
make_rows_query(TupleDesc desc, bool with_index)
{
	RangeFunction *function = makeNode(RangeFunction);
	List	   *name = list_make2(makeString(STRIDE_SCHEMA), makeString("chunk_rows"));

	chunk_rows_function = LookupFuncName(name, 0, NULL, false);
	function->functions = list_make1(list_make2(makeFuncCall(name, NIL, COERCE_EXPLICIT_CALL, -1), NIL));
	function->alias = makeAlias(ROWS_ALIAS, NIL);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		function->coldeflist = lappend(function->coldeflist,
									   makeColumnDef(with_index ? psprintf(VALUE_COLUMN, i) : NameStr(column->attname),
													 column->atttypid, column->atttypmod, column->attcollation));
	}
	if (with_index)
		function->coldeflist = lappend(function->coldeflist,
									   makeColumnDef(INDEX_COLUMN, INT4OID, -1, InvalidOid));
	return make_select(list_make1(make_target(make_column(ROWS_ALIAS, NULL), NULL)), list_make1(function));
}

/*
 * Two entries, so that "alias.*" does not include the index.  The first is a
 * subquery, since Citus would send a bare function to run on the shards.
 */
List *
make_items_from(TupleDesc desc, const char *alias)
{
	List	   *targets = NIL;

	for (int i = 0; i < desc->natts; i++)
		targets = lappend(targets, make_target(make_column(ROWS_ALIAS, psprintf(VALUE_COLUMN, i)),
											   NameStr(TupleDescAttr(desc, i)->attname)));
	return list_make2(make_subquery(make_rows_query(desc, true), ROWS_ALIAS, false),
					  make_subquery(make_select(targets, NIL), alias, true));
}

Node *
make_item_index(void)
{
	return make_column(ROWS_ALIAS, INDEX_COLUMN);
}

List *
find_item_selects(Node *statement)
{
	List	   *found = NIL;

	foreach_ptr(SelectStmt, select, tree_find(statement, T_SelectStmt))
	{
		const RangeFunction *function = select->fromClause ? linitial(select->fromClause) : NULL;

		if (function != NULL && IsA(function, RangeFunction) && function->alias != NULL &&
			strcmp(function->alias->aliasname, ROWS_ALIAS) == 0)
			found = lappend(found, select);
	}
	return found;
}

bool
is_items_relation(const Node *from_entry)
{
	const RangeVar *relation = (const RangeVar *) from_entry;

	return IsA(from_entry, RangeVar) && relation->schemaname == NULL &&
		strcmp(relation->relname, ITEMS_RELATION) == 0;
}

static void
refuse_items_relation(const RangeVar *target)
{
	if (target != NULL && is_items_relation((const Node *) target))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot write to \"%s\", which is the chunk", ITEMS_RELATION),
				 errhint("To write to a table of that name, qualify it with its schema.")));
}

static void
refuse_items_as_target(Node *statement)
{
	StatementParts parts = statement_parts(statement);

	refuse_items_relation(parts.target);
	if (*parts.with != NULL)
	{
		foreach_ptr(CommonTableExpr, cte, (*parts.with)->ctes)
			refuse_items_as_target(cte->ctequery);
	}
}

static bool
reads_items(Node *statement)
{
	foreach_ptr(Node, relation, tree_find(statement, T_RangeVar))
	{
		if (is_items_relation(relation))
			return true;
	}
	return false;
}

/* A statement that rules turn into several cannot have a WITH clause. */
static void
inline_items(List *from_entries, TupleDesc desc)
{
	foreach_ptr(NodePtr, place, from_entries)
	{
		if (is_items_relation(*place))
		{
			Alias	   *alias = ((RangeVar *) *place)->alias;

			*place = make_subquery(make_rows_query(desc, false), ITEMS_RELATION, false);
			if (alias != NULL)
				((RangeSubselect *) *place)->alias = alias;
		}
	}
}

void
provide_items_relation(Node *statement, TupleDesc desc)
{
	StatementParts parts;
	CommonTableExpr *cte;

	if (IsA(statement, TruncateStmt))
	{
		foreach_ptr(RangeVar, target, ((TruncateStmt *) statement)->relations)
			refuse_items_relation(target);
	}
	if (IsA(statement, CreateTableAsStmt))
		statement = ((CreateTableAsStmt *) statement)->query;
	if (!is_dml_or_query(statement))
		return;
	refuse_items_as_target(statement);
	parts = statement_parts(statement);
	if (parts.target != NULL && relation_has_rules(parts.target))
		inline_items(parts.from_entries, desc);
	if (!reads_items(statement))
		return;

	cte = makeNode(CommonTableExpr);
	cte->ctename = ITEMS_RELATION;
	cte->ctematerialized = CTEMaterializeNever;
	cte->ctequery = (Node *) make_rows_query(desc, false);
	cte->location = -1;
	if (*parts.with == NULL)
	{
		*parts.with = makeNode(WithClause);
		(*parts.with)->location = -1;
	}
	(*parts.with)->ctes = lcons(cte, (*parts.with)->ctes);
}
