/*
 * overwrite_check.c
 *		Telling whether a row has changed since a stored item was computed.
 *
 * A query with a window, a limit or a second read of its table cannot be run
 * again for one row, since it would see what the step has written.  So its items
 * are stored with a hash of the values that they will overwrite.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "base/values.h"
#include "pg_stride.h"
#include "query/tree.h"
#include "reader/overwrite_check.h"
#include "rows/keyset.h"
#include "rows/table_keys.h"

#define ITEM_ALIAS	"stride item"
#define ROW_ALIAS	"stride row"
#define NAME_PREFIX	"stride check "

/* A column that the role can neither select nor read through a view has had no part in an item. */
static bool
may_have_read(const Footprint *footprint, Oid table, const char *column)
{
	foreach_ptr(TableUse, read, footprint->uses)
	{
		if (is_readers_use(read) && read->table == table &&
			columns_overlap(read->read_columns, list_make1(unconstify(char *, column))))
			return true;
	}
	return may_select_column(table, get_attnum(table, column));
}

/* Names, in the table's order.  A delete depends on all that the reader has read. */
static List *
overwritten_columns(const Footprint *footprint, Oid table)
{
	List	   *names = footprint_replaced_columns(footprint, table);
	List	   *columns = NIL;
	const char *name;

	foreach_ptr(TableUse, read, footprint_deletes_from(footprint, table) ? footprint->uses : NIL)
	{
		if (is_readers_use(read) && read->table == table)
			names = list_concat(names, read->user == USED_BY_READER ? read->read_columns : list_make1(WHOLE_ROW));
	}
	for (AttrNumber number = 1; (name = get_attname(table, number, true)) != NULL; number++)
		if (get_attnum(table, name) == number && columns_overlap(names, list_make1(unconstify(char *, name))) &&
			may_have_read(footprint, table, name))
			columns = lappend(columns, unconstify(char *, name));
	return columns;
}

static List *
overwritten_tables(const Footprint *footprint)
{
	List	   *tables = NIL;

	foreach_ptr(TableUse, read, footprint->uses)
	{
		if (is_readers_use(read) && !read->is_target && overwritten_columns(footprint, read->table) != NIL)
			tables = list_append_unique_oid(tables, read->table);
	}
	return tables;
}

bool
needs_overwrite_checks(const Footprint *footprint)
{
	return overwritten_tables(footprint) != NIL;
}

/* The index of the items' column that a statement's conditions equate with a column of its target, or -1. */
static int
matched_column(const Query *query, AttrNumber target_column, TupleDesc items)
{
	Node	   *conditions = query->commandType == CMD_MERGE ? merge_join_condition(query) : query->jointree->quals;

	foreach_ptr(OpExpr, test, conjuncts_of(conditions))
	{
		if (!IsA(test, OpExpr) || list_length(test->args) != 2 || strcmp(get_opname(test->opno), "=") != 0)
			continue;
		for (int side = 0; side < 2; side++)
		{
			Var		   *target = (Var *) strip_implicit_coercions(list_nth(test->args, side));
			Var		   *other = (Var *) strip_implicit_coercions(list_nth(test->args, 1 - side));

			if (IsA(target, Var) && target->varno == query->resultRelation && target->varattno == target_column &&
				IsA(other, Var) && other->varlevelsup == 0 && !is_table_entry(rt_fetch(other->varno, query->rtable)))
				return column_index(items, get_rte_attribute_name(rt_fetch(other->varno, query->rtable), other->varattno));
		}
	}
	return -1;
}

/* By the table's key, or by whatever columns the statement matches if there is none.  Or NULL. */
static ShownKey *
written_row_key(const TableUse *write, TupleDesc items)
{
	List	   *row_key = table_row_key(write->table);
	ShownKey   *key = palloc(sizeof(ShownKey));

	*key = (ShownKey) {write->table};
	for (AttrNumber number = 1; get_attname(write->table, number, true) != NULL; number++)
	{
		int			column = row_key == NIL || list_member_int(row_key, number) ?
			matched_column(write->query, number, items) : -1;

		if (column >= 0)
		{
			key->table_columns = lappend_int(key->table_columns, number);
			key->columns = lappend_int(key->columns, column);
		}
	}
	return list_length(key->columns) >= Max(list_length(row_key), 1) ? key : NULL;
}

List *
written_row_keys(const Footprint *footprint, Oid table, TupleDesc items)
{
	List	   *keys = NIL;

	foreach_ptr(TableUse, write, footprint_writes_to(footprint, table))
	{
		bool		is_known = false;
		ShownKey   *key;

		/* A statement is also recorded as it runs, then without its query. */
		foreach_ptr(TableUse, other, write->query == NULL ? footprint->uses : NIL)
			is_known |= other->query != NULL && other->is_target && use_covers_table(other, write->table);
		if (!use_overwrites(write) || (is_known && write->user == USED_BY_STATEMENT))
			continue;
		if (write->query == NULL || write->table != table || (key = written_row_key(write, items)) == NULL)
			return NIL;
		foreach_ptr(ShownKey, other, keys)
			is_known |= equal(other->columns, key->columns);
		if (!is_known)
			keys = lappend(keys, key);
	}
	return keys;
}

/*
 * Where the writers do not show it, an item may be for any row that it names,
 * by columns that come from the table's key or have its names.
 */
static List *
find_row_keys(Oid table, TupleDesc items, List *shown_keys)
{
	ShownKey   *named = palloc(sizeof(ShownKey));
	List	   *keys = NIL;
	ListCell   *cell;

	*named = (ShownKey) {table, table_row_key(table)};
	foreach(cell, named->table_columns)
		named->columns = lappend_int(named->columns,
									 column_index(items, get_attname(table, (AttrNumber) lfirst_int(cell), false)));
	foreach_ptr(ShownKey, key, shown_keys)
	{
		if (key->table == table)
			keys = lappend(keys, key);
		if (key->table == table && equal(key->columns, named->columns))
			named->columns = NIL;
	}
	if (named->columns != NIL && !list_member_int(named->columns, -1))
		keys = lappend(keys, named);
	if (keys == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot keep the step from overwriting changes to table \"%s\"", get_rel_name(table)),
				 errdetail("The reader runs once, and its items do not say which rows of that table they are for."),
				 errhint("Select the table's primary key in the reader, or do the work in one statement "
						 "with stride.run_dml().")));
	return keys;
}

/* The reader may see the table only through a view. */
static Node *
checked_column(Oid table, const char *name)
{
	if (!may_select_column(table, get_attnum(table, name)))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot keep the step from overwriting changes to table \"%s\"", get_rel_name(table)),
				 errdetail("The reader runs once, so the step must look at column \"%s\" again, which its owner may not read.", name),
				 errhint("Grant the owner SELECT on the table, or store the reader's result in a table first.")));
	return make_column(ROW_ALIAS, name);
}

static OverwriteCheck *
make_check(Oid table, List *columns, TupleDesc items, const ShownKey *key, Bindings *params)
{
	OverwriteCheck *check = palloc(sizeof(OverwriteCheck));
	RangeVar   *name = makeRangeVar(get_namespace_name(get_rel_namespace(table)), get_rel_name(table), -1);
	List	   *values = NIL;
	char	   *identity = name->relname;
	SelectStmt *select;

	foreach_ptr(char, column, columns)
	{
		values = lappend(values, checked_column(table, column));
		identity = psprintf("%s %s", identity, column);
	}
	name->alias = makeAlias(ROW_ALIAS, NIL);
	select = make_select(list_make2(make_target(make_item_index(), NULL), make_target(make_row_hash(values), NULL)),
						 lappend(make_items_from(items, ITEM_ALIAS), name));
	for (int i = 0; i < list_length(key->columns); i++)
	{
		const char *row_column = get_attname(table, (AttrNumber) list_nth_int(key->table_columns, i), false);
		const char *item_column = NameStr(TupleDescAttr(items, list_nth_int(key->columns, i))->attname);

		select->whereClause = make_and(select->whereClause,
									   make_key_equality(table, (AttrNumber) list_nth_int(key->table_columns, i),
														 checked_column(table, row_column), make_column(ITEM_ALIAS, item_column)));
		identity = psprintf("%s %s", identity, item_column);
	}
	*check = (OverwriteCheck) {psprintf(NAME_PREFIX "%08x", hash_bytes((unsigned char *) identity, (int) strlen(identity))),
		table, linitial_int(key->table_columns) < 0, statement_create((Node *) select, "", params, STATEMENT_LOOKS_UP)};
	return check;
}

List *
overwrite_checks(const Footprint *footprint, TupleDesc items, List *keys, Bindings *params)
{
	List	   *checks = NIL;
	ListCell   *cell;

	foreach(cell, overwritten_tables(footprint))
	{
		Oid			table = lfirst_oid(cell);
		List	   *written = written_row_keys(footprint, table, items);

		foreach_ptr(ShownKey, key, written ? written : find_row_keys(table, items, keys))
			checks = lappend(checks, make_check(table, overwritten_columns(footprint, table), items, key, params));
	}
	return checks;
}

bool
is_overwrite_check(const char *column)
{
	return strncmp(column, NAME_PREFIX, strlen(NAME_PREFIX)) == 0;
}

/* A table without a key may have several rows for an item, in any order. */
static bool
add_row_hash(TupleTableSlot *row, void *hashes)
{
	NullableDatum *hash;

	slot_getallattrs(row);
	hash = &((NullableDatum *) hashes)[DatumGetInt32(row->tts_values[0])];
	*hash = (NullableDatum) {UInt64GetDatum(DatumGetUInt64(hash->value) + DatumGetUInt64(row->tts_values[1])), false};
	return true;
}

NullableDatum *
current_hashes(const OverwriteCheck *check, ItemList *items)
{
	NullableDatum *hashes = palloc(items->count * sizeof(NullableDatum));

	for (int i = 0; i < items->count; i++)
		hashes[i] = (NullableDatum) {UInt64GetDatum(0), !check->is_by_place};
	statement_run_on(check->statement, items, add_row_hash, hashes);
	return hashes;
}

ErrorData *
changed_row_error(const OverwriteCheck *check)
{
	return error_create(ERRCODE_STRIDE_ITEM_NOT_APPLIED,
						psprintf("item would overwrite a row of \"%s\" that has changed since it was read",
								 get_rel_name(check->table)),
						"The reader ran once, and cannot be run again for one row.",
						"Let the writer compute from the row as it is, as in \"SET n = n + items.delta\", "
						"or set skip_limit to leave such items out.");
}
