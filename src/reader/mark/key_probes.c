/*
 * key_probes.c
 *		Small queries about the values that a rising key has now.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/stratnum.h"
#include "catalog/pg_sequence.h"
#include "common/int.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/values.h"
#include "compat.h"
#include "pg_stride.h"
#include "query/tree.h"
#include "reader/mark/key_probes.h"
#include "rows/table_keys.h"

/* Without a limit, the planner might read the whole table for each search. */
#define MAX_GAP_SEARCH_ROWS 100000

typedef struct GapSearch
{
	Oid			type;
	int64		increment;
	int64		previous;
	bool		has_moved;
} GapSearch;

static Node *
compare_with(const RisingKey *key, Node *column, int16 strategy, const char *value)
{
	return value == NULL ? NULL :
		(Node *) makeA_Expr(AEXPR_OP, btree_operator_name(key->type, strategy), copyObject(column), make_string(value), -1);
}

/* The first column of the key, for the reader's rows in a range. */
static SelectStmt *
select_values(const RisingKey *key, const char *after, const char *through)
{
	Node	   *column = key->keyed->keyset->columns[0].expression;
	SelectStmt *select = make_select(list_make1(make_target(copyObject(column), NULL)),
									 list_make1(make_subquery(copyObject(key->keyed->query), SOURCE_ALIAS, false)));

	select->whereClause = make_and(compare_with(key, column, BTGreaterStrategyNumber, after),
								   compare_with(key, column, BTLessEqualStrategyNumber, through));
	return select;
}

static Statement *
make_probe(const RisingKey *key, SelectStmt *select, SortByDir direction, int limit)
{
	SortBy	   *sort = make_sort(make_integer(1));

	sort->sortby_dir = direction;
	select->sortClause = list_make1(sort);
	select->limitCount = make_integer(limit);
	select->limitOption = LIMIT_OPTION_COUNT;
	return statement_create((Node *) select, key->keyed->text, key->keyed->ordered->bindings, 0);
}

char *
probe_highest_key(const RisingKey *key, const char *after, const char *through)
{
	bool		isnull;
	Datum		value = statement_value(make_probe(key, select_values(key, after, through), SORTBY_DESC, 1), &isnull);

	return isnull ? NULL : value_to_text(value, key->type);
}

double
probe_estimated_rows(const RisingKey *key, const char *after, const char *through)
{
	return statement_plan(statement_create((Node *) select_values(key, after, through), key->keyed->text,
										   key->keyed->ordered->bindings, 0))->planTree->plan_rows;
}

bool
probe_has_more_rows(const RisingKey *key, const char *after, const char *through, int rows)
{
	return statement_run(make_probe(key, select_values(key, after, through), SORTBY_ASC, rows + 1), NULL, NULL) > (uint64) rows;
}

char *
probe_highest_among(const RisingKey *key, List *values, const char *through)
{
	SelectStmt *select = select_values(key, NULL, through);
	A_ArrayExpr *array = makeNode(A_ArrayExpr);
	bool		isnull;
	Datum		value;

	foreach_ptr(char, text, values)
		array->elements = lappend(array->elements, make_string(text));
	array->location = -1;
	select->whereClause = make_and(select->whereClause,
								   (Node *) makeA_Expr(AEXPR_OP_ANY, btree_operator_name(key->type, BTEqualStrategyNumber),
													   copyObject(key->keyed->keyset->columns[0].expression),
													   make_cast((Node *) array, get_array_type(key->type)), -1));
	value = statement_value(make_probe(key, select, SORTBY_DESC, 1), &isnull);
	return isnull ? NULL : value_to_text(value, key->type);
}

static bool
extend_run(TupleTableSlot *row, void *arg)
{
	GapSearch  *search = arg;
	bool		isnull;
	Datum		datum = slot_getattr(row, 1, &isnull);
	int64		value = search->type == INT8OID ? DatumGetInt64(datum) :
		search->type == INT4OID ? DatumGetInt32(datum) : DatumGetInt16(datum);

	if (isnull || (value > search->previous && (uint64) value - (uint64) search->previous > (uint64) search->increment))
		return false;
	search->previous = value;
	search->has_moved = true;
	return true;
}

static bool
may_read_table(const RisingKey *key)
{
	return pg_class_aclcheck(key->column.table, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		DatumGetBool(DirectFunctionCall2(has_schema_privilege_id, ObjectIdGetDatum(get_rel_namespace(key->column.table)),
										 CStringGetTextDatum("USAGE")));
}

static bool
has_own_index(const RisingKey *key)
{
	foreach_ptr(TableIndex, index, table_indexes(key->column.table))
	{
		if (linitial_int(index->columns) == key->column.column)
			return true;
	}
	return false;
}

/* The column in the table itself, without the reader's conditions. */
static SelectStmt *
select_table_values(const RisingKey *key, const char *after)
{
	Oid			table = key->column.table;
	Node	   *column = make_column(NULL, get_attname(table, key->column.column, false));
	SelectStmt *select = make_select(list_make1(make_target(column, NULL)),
									 list_make1(make_table_name(table, NULL)));

	select->whereClause = compare_with(key, column, BTGreaterStrategyNumber, after);
	return select;
}

/* It reads the table itself, since the reader's conditions make gaps of their own. */
const char *
probe_first_gap(const RisingKey *key, const char *after)
{
	HeapTuple	tuple = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(key->sequence));
	Form_pg_sequence sequence;
	GapSearch	search = {key->type};

	if (!HeapTupleIsValid(tuple) || !may_read_table(key) || !has_own_index(key))
		return after;
	sequence = (Form_pg_sequence) GETSTRUCT(tuple);
	search.increment = sequence->seqincrement;
	if (after != NULL)
		search.previous = pg_strtoint64(after);
	else if (pg_sub_s64_overflow(sequence->seqmin, search.increment, &search.previous))
		return after;

	statement_run(make_probe(key, select_table_values(key, after), SORTBY_ASC, MAX_GAP_SEARCH_ROWS),
				  extend_run, &search);
	return search.has_moved ? psprintf(INT64_FORMAT, search.previous) : after;
}

static bool
has_outer_join(const RisingKey *key)
{
	foreach_ptr(RangeTblEntry, entry, statement_plan(key->keyed->ordered)->rtable)
	{
		if (entry->rtekind == RTE_JOIN && IS_OUTER_JOIN(entry->jointype))
			return true;
	}
	return false;
}

void
check_no_null_keys(const RisingKey *key)
{
	Relation	table = relation_open(key->column.table, AccessShareLock);
	bool		has_no_nulls = attribute_has_no_nulls(RelationGetDescr(table), key->column.column - 1);
	SelectStmt *select;

	relation_close(table, NoLock);
	if (has_no_nulls && !has_outer_join(key))
		return;
	select = select_values(key, NULL, NULL);
	select->whereClause = make_null_test(copyObject(key->keyed->keyset->columns[0].expression), true);
	if (statement_run(make_probe(key, select, SORTBY_ASC, 1), NULL, NULL) > 0)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("incremental reader has a row whose key \"%s\" is null",
						get_attname(key->column.table, key->column.column, false)),
				 errdetail("No run would read that row."),
				 errhint("Give it a value, or leave such rows out with a condition in the reader.")));
}
