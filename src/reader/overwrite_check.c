/*
 * overwrite_check.c
 *		Telling whether a row has changed since a stored item was computed.
 *
 * Items that were read once are stored with a hash of the values that they will
 * overwrite, and each chunk compares it with that of the rows as they are.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "base/values.h"
#include "pg_stride.h"
#include "query/plans.h"
#include "query/tree.h"
#include "reader/overwrite_check.h"
#include "reader/written_rows.h"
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

void
check_written_rows_are_known(const ItemEnvironment *environment)
{
	ListCell   *cell;

	foreach(cell, overwritten_tables(environment->footprint))
		if (written_rows_of(environment, lfirst_oid(cell)).kind == WRITTEN_BY_COMPUTED_KEY)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot keep the step from reading its own changes to table \"%s\"", get_rel_name(lfirst_oid(cell))),
					 errdetail("The reader takes values from that table, and the processor or the writer computes which of its rows to overwrite."),
					 errhint("Compute the key of that row in the reader, or do the work in one statement with stride.run_dml().")));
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

static bool
has_upsert(const Footprint *footprint, Oid table)
{
	foreach_ptr(TableUse, write, footprint_writes_to(footprint, table))
	{
		if (write->inserts && write->replaced_columns != NIL)
			return true;
	}
	return false;
}

static OverwriteCheck *
make_check(const ItemEnvironment *environment, TupleDesc items, const ShownKey *key)
{
	Oid			table = key->table;
	OverwriteCheck *check = palloc(sizeof(OverwriteCheck));
	RangeVar   *name = makeRangeVar(get_namespace_name(get_rel_namespace(table)), get_rel_name(table), -1);
	List	   *values = NIL;
	char	   *identity = name->relname;
	SelectStmt *select;

	foreach_ptr(char, column, overwritten_columns(environment->footprint, table))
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
		table, linitial_int(key->table_columns) < 0 || has_upsert(environment->footprint, table),
	statement_create((Node *) select, "", environment->params, STATEMENT_LOOKS_UP)};
	return check;
}

/* With a constant in the key, the items' part of it would match other rows too. */
static List *
keys_of_read_table(const ItemEnvironment *environment, Oid table, TupleDesc items, List *shown_keys)
{
	WrittenRows written = written_rows_of(environment, table);
	bool		are_exact = written.kind == WRITTEN_BY_KEYS;

	foreach_ptr(ShownKey, key, written.keys)
		are_exact &= list_intersection_int(table_row_key(table), key->constants) == NIL;
	return are_exact ? written.keys : find_row_keys(table, items, shown_keys);
}

List *
overwrite_checks(const ItemEnvironment *environment, TupleDesc items, List *keys)
{
	List	   *checks = NIL;
	ListCell   *cell;

	foreach(cell, overwritten_tables(environment->footprint))
	{
		foreach_ptr(ShownKey, key, keys_of_read_table(environment, lfirst_oid(cell), items, keys))
			checks = lappend(checks, make_check(environment, items, key));
	}
	return checks;
}

/* Repeatable read, which the checks rely on, does not reach to another server. */
List *
unread_table_checks(const ItemEnvironment *environment, TupleDesc items)
{
	const Footprint *footprint = environment->footprint;
	List	   *passed = overwritten_tables(footprint);
	List	   *checks = NIL;

	foreach_ptr(TableUse, write, footprint->uses)
	{
		if (write->query == NULL || write->user != USED_BY_STATEMENT || write->replaced_columns == NIL ||
			list_member_oid(passed, write->table) || overwritten_columns(footprint, write->table) == NIL)
			continue;
		passed = lappend_oid(passed, write->table);
		foreach_ptr(ShownKey, key, written_rows_of(environment, write->table).keys)
		{
			OverwriteCheck *check = make_check(environment, items, key);

			if (plan_is_local(statement_plan(check->statement)))
				checks = lappend(checks, check);
		}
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
		hashes[i] = (NullableDatum) {UInt64GetDatum(0), !check->minds_absence};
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
