/*
 * overwrite_check.c
 *		The statements that hash the values which an item will overwrite.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/values.h"
#include "pg_stride.h"
#include "query/places.h"
#include "query/plans.h"
#include "query/tree.h"
#include "reader/overwrite_check.h"
#include "reader/written_rows.h"
#include "rows/keyset.h"
#include "rows/table_keys.h"

#define ITEM_ALIAS	"stride item"
#define ROW_ALIAS	"stride row"
#define NAME_PREFIX	"stride check "

typedef struct PlaceList
{
	MemoryContext context;
	List	   *places;
} PlaceList;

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

/* Those of the named columns that can have had a part in an item, in the table's order. */
static List *
relevant_columns(const Footprint *footprint, Oid table, List *names)
{
	List	   *columns = NIL;
	const char *name;

	for (AttrNumber number = 1; (name = get_attname(table, number, true)) != NULL; number++)
		if (get_attnum(table, name) == number && columns_overlap(names, list_make1(unconstify(char *, name))) &&
			may_have_read(footprint, table, name))
			columns = lappend(columns, unconstify(char *, name));
	return columns;
}

/* For a table that the reader reads.  A delete depends on all that it has read there. */
static List *
overwritten_columns(const Footprint *footprint, Oid table)
{
	List	   *names = footprint_replaced_columns(footprint, table);

	foreach_ptr(TableUse, read, footprint_deletes_from(footprint, table) ? footprint->uses : NIL)
	{
		if (is_readers_use(read) && read->table == table)
			names = list_concat(names, read->user == USED_BY_READER ? read->read_columns : list_make1(WHOLE_ROW));
	}
	return relevant_columns(footprint, table, names);
}

/* For any other table.  A value such as now() cannot be outdated. */
static List *
copied_columns(const Footprint *footprint, Oid table)
{
	List	   *names = NIL;

	foreach_ptr(TableUse, write, footprint_writes_to(footprint, table))
		names = list_concat(names, write->copied_columns);
	return relevant_columns(footprint, table, names);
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

/* An insert converts a value to the type of its column.  Numbers compare as they are, and a cast could overflow. */
static Node *
as_column_type(Node *value, Oid type, Oid table, AttrNumber column)
{
	Oid			wanted = getBaseType(get_atttype(table, column));

	return getBaseType(type) == wanted || TypeCategory(wanted) == TYPCATEGORY_NUMERIC ? value : make_cast(value, wanted);
}

/* Returns a reference to its value.  Parameters have none while a definition is checked. */
static Node *
bind_constant(Bindings *bindings, Expr *constant, bool checking)
{
	int			number = bindings_add_hidden(bindings, exprType((Node *) constant));

	if (!checking)
	{
		EState	   *executor = CreateExecutorState();
		ExprState  *expression;
		Datum		value;
		bool		isnull;

		executor->es_param_list_info = bindings->values;
		expression = ExecPrepareExpr(constant, executor);
		value = ExecEvalExprSwitchContext(expression, GetPerTupleExprContext(executor), &isnull);
		bindings_set(bindings, number, value, isnull);
		FreeExecutorState(executor);
	}
	return make_hidden_reference(number);
}

static void
require_equal(SelectStmt *select, Oid table, AttrNumber column, Node *value)
{
	select->whereClause = make_and(select->whereClause,
								   make_key_equality(table, column, checked_column(table, get_attname(table, column, false)), value));
}

/* Its name changes with its meaning, so that a stored hash is compared only with its like. */
static char *
check_name(TupleDesc items, const ShownKey *key, List *columns, int key_index)
{
	char	   *meaning = get_rel_name(key->table);

	foreach_ptr(char, column, columns)
		meaning = psprintf("%s %s", meaning, column);
	for (int i = 0; i < list_length(key->columns); i++)
		meaning = psprintf("%s %s", meaning, NameStr(TupleDescAttr(items, list_nth_int(key->columns, i))->attname));
	if (key->constants != NIL)
		meaning = psprintf("%s %d", meaning, key_index);
	return psprintf(NAME_PREFIX "%08x", hash_bytes((unsigned char *) meaning, (int) strlen(meaning)));
}

/* "columns" are the names of those to hash. */
static OverwriteCheck *
make_check(const ItemEnvironment *environment, TupleDesc items, List *keys, int key_index, List *columns)
{
	const ShownKey *key = list_nth(keys, key_index);
	Oid			table = key->table;
	OverwriteCheck *check = palloc0(sizeof(OverwriteCheck));
	Bindings   *bindings = bindings_copy(environment->params);
	List	   *values = NIL;
	SelectStmt *select;

	foreach_ptr(char, column, columns)
		values = lappend(values, checked_column(table, column));
	select = make_select(list_make2(make_target(make_item_index(), NULL), make_target(make_row_hash(values), NULL)),
						 lappend(make_items_from(items, ITEM_ALIAS), make_table_name(table, ROW_ALIAS)));
	for (int i = 0; i < list_length(key->columns); i++)
	{
		AttrNumber	column = (AttrNumber) list_nth_int(key->table_columns, i);
		Form_pg_attribute given = TupleDescAttr(items, list_nth_int(key->columns, i));

		require_equal(select, table, column,
					  as_column_type(make_column(ITEM_ALIAS, NameStr(given->attname)), given->atttypid, table, column));
	}
	foreach_ptr(TargetEntry, constant, key->constants)
		require_equal(select, table, constant->resno,
					  as_column_type(bind_constant(bindings, constant->expr, environment->checking),
									 exprType((Node *) constant->expr), table, constant->resno));

	check->name = check_name(items, key, columns, key_index);
	check->table = table;
	check->minds_absence = linitial_int(key->table_columns) < 0 || has_upsert(environment->footprint, table);
	check->statement = statement_create((Node *) select, "", bindings, STATEMENT_LOOKS_UP);
	check->select = select;
	return check;
}

static List *
read_table_checks(const ItemEnvironment *environment, TupleDesc items, List *shown_keys)
{
	List	   *checks = NIL;
	ListCell   *cell;

	foreach(cell, overwritten_tables(environment->footprint))
	{
		Oid			table = lfirst_oid(cell);
		WrittenRows written = written_rows_of(environment, table);
		List	   *keys = written.kind == WRITTEN_BY_KEYS ? written.keys : find_row_keys(table, items, shown_keys);

		for (int i = 0; i < list_length(keys); i++)
		{
			OverwriteCheck *check = make_check(environment, items, keys, i, overwritten_columns(environment->footprint, table));

			check->is_of_read_table = true;
			checks = lappend(checks, check);
		}
	}
	return checks;
}

/*
 * A partial key may stand for most of the table, which each item would then hash.
 * The checks rely on repeatable read, so the rows of another server get locks instead.
 */
static List *
unread_table_checks(const ItemEnvironment *environment, TupleDesc items)
{
	const Footprint *footprint = environment->footprint;
	List	   *passed = overwritten_tables(footprint);
	List	   *checks = NIL;

	foreach_ptr(TableUse, write, footprint->uses)
	{
		List	   *columns = write->copied_columns != NIL && write->user == USED_BY_STATEMENT &&
			!list_member_oid(passed, write->table) ? copied_columns(footprint, write->table) : NIL;
		List	   *keys;

		if (columns == NIL)
			continue;
		passed = lappend_oid(passed, write->table);
		keys = written_rows_of(environment, write->table).keys;
		for (int i = 0; i < list_length(keys); i++)
		{
			OverwriteCheck *check = ((ShownKey *) list_nth(keys, i))->is_partial ? NULL : make_check(environment, items, keys, i, columns);

			if (check != NULL && plan_is_local(statement_plan(check->statement)))
				checks = lappend(checks, check);
		}
	}
	return checks;
}

bool
can_check_unread_tables(const ItemEnvironment *environment, TupleDesc items)
{
	return unread_table_checks(environment, items) != NIL;
}

static bool
has_uncheckable_write(const ItemEnvironment *environment)
{
	foreach_ptr(TableUse, write, environment->footprint->uses)
	{
		WrittenRows written;

		if (write->copied_columns == NIL || write->user != USED_BY_STATEMENT)
			continue;
		written = written_rows_of(environment, write->table);
		foreach_ptr(ShownKey, key, written.keys)
		{
			if (key->is_partial)
				return true;
		}
		if (written.kind != WRITTEN_BY_KEYS)
			return true;
	}
	return false;
}

bool
needs_current_items(const ItemEnvironment *environment)
{
	return assumes_unseen_writes(environment) || footprint_needs_current_items(environment->footprint) ||
		has_uncheckable_write(environment);
}

List *
overwrite_checks(const ItemEnvironment *environment, TupleDesc items, List *keys, bool with_unread)
{
	List	   *checks = list_concat(read_table_checks(environment, items, keys),
									 with_unread ? unread_table_checks(environment, items) : NIL);

	foreach_ptr(OverwriteCheck, check, checks)
		footprint_declare(environment->footprint, statement_queries(check->statement), USED_TO_FIND_ROWS);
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

static bool
add_place(TupleTableSlot *row, void *arg)
{
	PlaceList  *found = arg;
	MemoryContext caller = MemoryContextSwitchTo(found->context);
	RowPlace   *place = palloc(sizeof(RowPlace));

	slot_getallattrs(row);
	*place = (RowPlace) {DatumGetObjectId(row->tts_values[0]), *(ItemPointer) DatumGetPointer(row->tts_values[1])};
	found->places = lappend(found->places, place);
	MemoryContextSwitchTo(caller);
	return true;
}

List *
overwritten_places(OverwriteCheck *check, ItemList *items)
{
	PlaceList	found = {CurrentMemoryContext};

	if (!may_select_column(check->table, SelfItemPointerAttributeNumber))
		return NIL;
	if (check->places == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(check));
		SelectStmt *select = copyObject(check->select);

		select->targetList = list_make2(make_target(make_column(ROW_ALIAS, "tableoid"), NULL),
										make_target(make_column(ROW_ALIAS, "ctid"), NULL));
		check->places = statement_create((Node *) select, "", check->statement->bindings, STATEMENT_LOOKS_UP);
		MemoryContextSwitchTo(caller);
	}
	statement_run_on(check->places, items, add_place, &found);
	return found.places;
}

ErrorData *
changed_row_error(const OverwriteCheck *check)
{
	if (check == NULL)
		return error_create(ERRCODE_STRIDE_ITEM_NOT_APPLIED, "item has changed since it was read",
							"The reader ran once, and the step cannot see which rows the item would overwrite.",
							"Read a table by its primary key, or set skip_limit to leave such items out.  "
							"To write the items as they were, use a cursor_reader with materialize => true.");
	return error_create(ERRCODE_STRIDE_ITEM_NOT_APPLIED,
						psprintf("item would overwrite a row of \"%s\" that has changed since it was read",
								 get_rel_name(check->table)),
						"The reader ran once, and cannot be run again for one row.",
						"Let the writer compute from the row as it is, as in \"SET n = n + items.delta\", "
						"or set skip_limit to leave such items out.");
}
