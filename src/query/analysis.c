/*
 * analysis.c
 *		Questions about analyzed queries.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "query/analysis.h"
#include "query/item_relation.h"
#include "query/tree.h"

/* A volatile function could do anything, unless it is compiled and allowed in parallel mode, like random(). */
static bool
is_unknown_code(Oid function, void *context)
{
	HeapTuple	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc proc;
	bool		unknown;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	proc = (Form_pg_proc) GETSTRUCT(tuple);
	unknown = proc->provolatile == PROVOLATILE_VOLATILE && function != F_NEXTVAL &&
		(proc->proparallel == PROPARALLEL_UNSAFE ||
		 (proc->prolang != INTERNALlanguageId && proc->prolang != ClanguageId));
	ReleaseSysCache(tuple);
	return unknown;
}

static bool
is_user_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

static bool
may_read_tables(Oid function, void *context)
{
	return is_user_function(function, context) && !is_item_scan_function(function) &&
		func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool find_function(Node *node, check_function_callback *test);

/* Making a value of a type checks the domains in it, also those of its elements and fields. */
static bool
find_function_in_domains(Oid type, check_function_callback *test)
{
	TypeCacheEntry *entry;

	if (type < FirstNormalObjectId)
		return false;
	entry = lookup_type_cache(type, TYPECACHE_DOMAIN_BASE_INFO);
	if (entry->typtype == TYPTYPE_DOMAIN)
	{
		DomainConstraintRef *domain = palloc(sizeof(DomainConstraintRef));

		InitDomainConstraintRef(type, domain, CurrentMemoryContext, false);
		foreach_ptr(DomainConstraintState, constraint, domain->constraints)
		{
			if (find_function((Node *) constraint->check_expr, test))
				return true;
		}
		return find_function_in_domains(entry->domainBaseType, test);
	}
	if (entry->typtype == TYPTYPE_COMPOSITE)
	{
		TupleDesc	fields = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < fields->natts; i++)
			if (find_function_in_domains(TupleDescAttr(fields, i)->atttypid, test))
				return true;
	}
	return find_function_in_domains(entry->typelem, test) || find_function_in_domains(get_range_subtype(type), test);
}

/* A cast, or a function such as jsonb_populate_record(). */
static bool
makes_value_of_its_type(const Node *node)
{
	return IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) ||
		(IsA(node, FuncExpr) && !is_user_function(((const FuncExpr *) node)->funcid, NULL));
}

/* Does any function that this calls pass the test?  A utility statement could call anything. */
static bool
find_function(Node *node, check_function_callback *test)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return ((Query *) node)->commandType == CMD_UTILITY ||
			query_tree_walker((Query *) node, find_function, test, 0);
	if (makes_value_of_its_type(node) && find_function_in_domains(exprType(node), test))
		return true;
	return check_functions_in_node(node, *test, NULL) || expression_tree_walker(node, find_function, test);
}

static bool
calls_function(Node *node, check_function_callback test)
{
	return find_function(node, &test);
}

bool
calls_unknown_code(Node *expression_or_query)
{
	return calls_function(expression_or_query, is_unknown_code);
}

bool
calls_user_function(List *queries)
{
	return calls_function((Node *) queries, is_user_function);
}

bool
may_read_unnamed_tables(List *queries)
{
	return calls_function((Node *) queries, may_read_tables);
}

bool
has_user_triggers(Relation table)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
		if (!table->trigdesc->triggers[i].tgisinternal)
			return true;
	return false;
}

bool
ranks_own_rows(const Query *query)
{
	return query->limitCount != NULL || query->limitOffset != NULL || query->hasWindowFuncs || query->hasDistinctOn;
}

bool
ranks_rows(Query *query)
{
	foreach_ptr(Query, part, query_find((Node *) query, T_Query))
	{
		if (ranks_own_rows(part))
			return true;
	}
	return false;
}

bool
has_aliased_join(const Query *query)
{
	foreach_ptr(RangeTblEntry, entry, query->rtable)
	{
		if (entry->rtekind == RTE_JOIN && entry->alias != NULL)
			return true;
	}
	return false;
}

List *
writing_queries(List *queries)
{
	List	   *writing = NIL;

	foreach_ptr(Query, query, queries)
	{
		foreach_ptr(CommonTableExpr, cte, query->cteList)
			writing = list_concat(writing, writing_queries(list_make1(cte->ctequery)));
		if (query->resultRelation > 0)
			writing = lappend(writing, query);
	}
	return writing;
}

bool
has_foreign_rows(Oid table)
{
	ListCell   *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

bool
changes_foreign_rows(List *queries)
{
	foreach_ptr(Query, query, writing_queries(queries))
	{
		if (query->commandType != CMD_INSERT && has_foreign_rows(rt_fetch(query->resultRelation, query->rtable)->relid))
			return true;
	}
	return false;
}

Query *
subquery_of(const Query *query, const RangeTblEntry *entry)
{
	foreach_ptr(CommonTableExpr, cte, entry->rtekind == RTE_CTE && entry->ctelevelsup == 0 ? query->cteList : NIL)
	{
		if (strcmp(cte->ctename, entry->ctename) == 0 && cte->cterefcount == 1 &&
			((Query *) cte->ctequery)->commandType == CMD_SELECT)
			return (Query *) cte->ctequery;
	}
	return entry->rtekind == RTE_SUBQUERY ? entry->subquery : NULL;
}

/* Looks one level behind a column of a join or a subquery; NULL if it cannot. */
static Node *
column_definition(Query **query, const Var *column, bool enters_with)
{
	RangeTblEntry *entry = rt_fetch(column->varno, (*query)->rtable);
	Query	   *inner = enters_with || entry->rtekind == RTE_SUBQUERY ? subquery_of(*query, entry) : NULL;

	if (entry->rtekind == RTE_JOIN)
		return list_nth(entry->joinaliasvars, column->varattno - 1);
	if (list_length(rte_group_expressions(entry)) > 0)
		return list_nth(rte_group_expressions(entry), column->varattno - 1);
	if (inner == NULL || inner->setOperations != NULL)
		return NULL;
	*query = inner;
	return (Node *) get_tle_by_resno(inner->targetList, column->varattno)->expr;
}

static bool
trace_column(Query *query, Node *expression, bool enters_with, TableColumn *origin)
{
	for (;;)
	{
		Var		   *column = (Var *) strip_implicit_coercions(expression);
		RangeTblEntry *entry;

		if (column == NULL || !IsA(column, Var) || column->varlevelsup > 0 || column->varattno <= 0)
			return false;
		entry = rt_fetch(column->varno, query->rtable);
		if (entry->rtekind == RTE_RELATION)
		{
			*origin = (TableColumn) {entry->relid, column->varattno};
			return true;
		}
		expression = column_definition(&query, column, enters_with);
	}
}

bool
trace_to_table_column(Query *query, Node *expression, TableColumn *origin)
{
	return trace_column(query, expression, false, origin);
}

bool
trace_through_with_queries(Query *query, Node *expression, TableColumn *origin)
{
	return trace_column(query, expression, true, origin);
}

List *
table_columns_behind(Query *query, Node *expression)
{
	List	   *origins = NIL;

	foreach_ptr(Var, column, pull_vars_of_level(expression, 0))
	{
		Query	   *inner = query;
		TableColumn *origin = palloc(sizeof(TableColumn));

		if (trace_to_table_column(query, (Node *) column, origin))
			origins = lappend(origins, origin);
		else if (column->varattno > 0)
		{
			Node	   *definition = column_definition(&inner, column, false);

			origins = list_concat(origins, table_columns_behind(inner, definition));
		}
	}
	return origins;
}

List *
generation_inputs(TableColumn column)
{
	Relation	table = relation_open(column.table, AccessShareLock);
	List	   *inputs = NIL;

	if (get_attgenerated(column.table, column.column))
		inputs = pull_vars_of_level(build_column_default(table, column.column), 0);
	relation_close(table, NoLock);
	return inputs;
}

bool
depends_on_volatile(Query *query, Node *expression)
{
	foreach_ptr(Var, column, pull_vars_of_level(expression, 0))
	{
		Query	   *inner = query;
		Node	   *definition = column->varattno > 0 ? column_definition(&inner, column, false) : NULL;

		if (depends_on_volatile(inner, definition))
			return true;
	}
	return contain_volatile_functions(expression);
}

List *
tables_read(Query *query)
{
	List	   *tables = NIL;

	foreach_ptr(RangeTblEntry, entry, query_find((Node *) query, T_RangeTblEntry))
	{
		if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
			entry->relkind != RELKIND_COMPOSITE_TYPE)
			tables = lappend_oid(tables, entry->relid);
	}
	return tables;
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

List *
join_tests(const Query *query)
{
	return conjuncts_of(query->commandType == CMD_MERGE ? merge_join_condition(query) : query->jointree->quals);
}

List *
conflict_columns(const OnConflictExpr *conflict, Oid target)
{
	List	   *columns = NIL;

	foreach_ptr(InferenceElem, element, conflict->arbiterElems)
		columns = lappend_int(columns, IsA(element->expr, Var) ? ((Var *) element->expr)->varattno : 0);
	if (OidIsValid(conflict->constraint))
	{
		Oid			constraint;
		Bitmapset  *members = get_relation_constraint_attnos(target, get_constraint_name(conflict->constraint),
															 true, &constraint);

		for (int i = -1; (i = bms_next_member(members, i)) >= 0;)
			columns = lappend_int(columns, i + FirstLowInvalidHeapAttributeNumber);
	}
	return columns;
}
