/*
 * key_lookup.c
 *		Reading the rows that a keyed query has now for some keys.
 *
 * "column = ANY (values)" reaches into views, groups and locking subqueries,
 * and leaves the planner its choice of joins.  For several columns it would
 * have an index probed for every combination of values, and for a partitioned
 * table in every partition.  There the query is run for each key instead, if
 * indexes make that cheap.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "base/values.h"
#include "query/plans.h"
#include "query/tree.h"
#include "rows/key_lookup.h"

#define WANTED_ALIAS	"stride wanted"
#define FOUND_ALIAS		"stride found"

struct KeyLookup
{
	const KeyedQuery *keyed;
	const RowLocks *locks;
	TupleDesc	key_columns;
	Bindings   *bindings;		/* the job's, and an array for each column */

	/* Without and with locks; each is made when first wanted. */
	Statement  *statements[2];
	bool		runs_for_each_key[2];
	Statement  *joins[2];
};

typedef struct LookupRun
{
	const KeyedQuery *keyed;
	const Key  *keys;
	int		   *sorted;			/* indexes of the first of equal keys, in key order */
	int			distinct;
	Chunk	   *chunk;
	Size		max_bytes;
} LookupRun;

static Oid
array_type_of(const KeyColumn *column)
{
	return get_array_type(getBaseType(column->type));
}

KeyLookup *
key_lookup_create(const KeyedQuery *keyed, const RowLocks *locks)
{
	KeyLookup  *lookup = palloc(sizeof(KeyLookup));
	const Keyset *keyset = keyed->keyset;
	TupleDesc	columns = CreateTemplateTupleDesc(keyset->count);
	TupleDesc	all = statement_columns(keyed->ordered);

	*lookup = (KeyLookup) {keyed, locks, NULL, bindings_copy(keyed->ordered->bindings)};
	for (int i = 0; i < keyset->count; i++)
	{
		Oid			type = array_type_of(&keyset->columns[i]);

		TupleDescCopyEntry(columns, (AttrNumber) (i + 1), all, (AttrNumber) (keyed->desc->natts + i + 1));
		bindings_add_hidden(lookup->bindings, OidIsValid(type) ? type : BOOLOID);
	}
	lookup->key_columns = leading_columns(columns, keyset->count);
	return lookup;
}

static Node *
make_key_test(const KeyColumn *column, A_Expr_Kind kind, Node *wanted)
{
	return (Node *) makeA_Expr(kind, btree_operator_name(getBaseType(column->type), BTEqualStrategyNumber),
							   copyObject(column->expression), wanted, -1);
}

static SelectStmt *
select_unordered(const KeyLookup *lookup, bool locks, Node *condition)
{
	SelectStmt *select = keyed_select(lookup->keyed, locks ? lookup->locks->query : lookup->keyed->query,
									  ITEM_AND_KEY, condition);

	select->sortClause = NIL;
	return select;
}

/* Lets through at least the wanted keys.  A type without arrays is not tested. */
static Statement *
build_for_all_keys(const KeyLookup *lookup, bool locks, const Bitmapset *with_nulls)
{
	const Keyset *keyset = lookup->keyed->keyset;
	Node	   *condition = NULL;

	for (int i = 0; i < keyset->count; i++)
	{
		const KeyColumn *column = &keyset->columns[i];
		Node	   *test = make_key_test(column, AEXPR_OP_ANY, make_hidden_reference(i));

		if (bms_is_member(i, with_nulls))
			test = (Node *) makeBoolExpr(OR_EXPR, list_make2(test, make_null_test(copyObject(column->expression), true)), -1);
		if (OidIsValid(array_type_of(column)))
			condition = make_and(condition, test);
	}
	return statement_create((Node *) select_unordered(lookup, locks, condition), lookup->keyed->text,
							lookup->bindings, STATEMENT_LOOKS_UP);
}

static Node *
equals_wanted_key(const KeyLookup *lookup)
{
	const Keyset *keyset = lookup->keyed->keyset;
	Node	   *condition = NULL;

	for (int i = 0; i < keyset->count; i++)
	{
		const char *name = NameStr(TupleDescAttr(lookup->key_columns, i)->attname);

		condition = make_and(condition, make_key_test(&keyset->columns[i], AEXPR_OP, make_column(WANTED_ALIAS, name)));
	}
	return condition;
}

/* OFFSET 0 keeps the test within the subquery, where it reaches past a locking clause. */
static Statement *
build_for_each_key(const KeyLookup *lookup, bool locks)
{
	SelectStmt *select = select_unordered(lookup, locks, equals_wanted_key(lookup));

	select->limitOffset = make_integer(0);
	select->limitOption = LIMIT_OPTION_COUNT;
	select = make_select(list_make1(make_target(make_column(FOUND_ALIAS, NULL), NULL)),
						 lappend(make_items_from(lookup->key_columns, WANTED_ALIAS),
								 make_subquery(select, FOUND_ALIAS, true)));
	return statement_create((Node *) select, lookup->keyed->text, lookup->bindings, STATEMENT_LOOKS_UP);
}

/* A locking clause within the query would keep the planner from merging it into the join. */
static Statement *
build_join(const KeyLookup *lookup, bool locks)
{
	SelectStmt *select = select_unordered(lookup, false, equals_wanted_key(lookup));

	select->fromClause = list_concat(make_items_from(lookup->key_columns, WANTED_ALIAS), select->fromClause);
	select->targetList = lappend(select->targetList, make_target(make_item_index(), NULL));
	select->lockingClause = locks ? copyObject(lookup->locks->query->lockingClause) : NIL;
	foreach_ptr(LockingClause, clause, select->lockingClause)
		clause->lockedRels = list_make1(makeRangeVar(NULL, SOURCE_ALIAS, -1));
	return statement_create((Node *) select, lookup->keyed->text, lookup->bindings, STATEMENT_LOOKS_UP);
}

static bool
reads_partitions(const KeyedQuery *keyed)
{
	ListCell   *cell;

	foreach(cell, tables_read(keyed->analyzed))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			return true;
	return false;
}

static void
prepare_statement(KeyLookup *lookup, bool locks)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(lookup));
	Statement  *statement = lookup->keyed->keyset->count > 1 || reads_partitions(lookup->keyed) ?
		build_for_each_key(lookup, locks) : NULL;
	PlannedStmt *plan = statement ? statement_plan(statement) : NULL;

	lookup->runs_for_each_key[locks] = plan != NULL && plan_is_local(plan) && !plan_contains(plan->planTree, T_SeqScan);
	lookup->statements[locks] = lookup->runs_for_each_key[locks] ? statement : build_for_all_keys(lookup, locks, NULL);
	MemoryContextSwitchTo(caller);
}

static int
compare_keys(const void *a, const void *b, void *arg)
{
	const LookupRun *run = arg;
	int			left = *(const int *) a;
	int			right = *(const int *) b;
	int			order = keyset_compare(run->keyed->keyset, run->keys[left], run->keys[right]);

	return order != 0 ? order : left - right;
}

/* Returns for each key the index of the first that equals it. */
static int *
sort_keys(LookupRun *run, int count)
{
	int		   *firsts = palloc(count * sizeof(int));

	run->sorted = palloc(count * sizeof(int));
	for (int i = 0; i < count; i++)
		run->sorted[i] = i;
	qsort_arg(run->sorted, count, sizeof(int), compare_keys, run);
	for (int i = 0; i < count; i++)
	{
		int			index = run->sorted[i];

		if (i == 0 || keyset_compare(run->keyed->keyset, run->keys[run->sorted[run->distinct - 1]], run->keys[index]) != 0)
			run->sorted[run->distinct++] = index;
		firsts[index] = run->sorted[run->distinct - 1];
	}
	return firsts;
}

static void
bind_keys(KeyLookup *lookup, const LookupRun *run)
{
	for (int i = 0; i < lookup->keyed->keyset->count; i++)
	{
		const KeyColumn *column = &lookup->keyed->keyset->columns[i];
		Oid			type = getBaseType(column->type);
		ArrayBuildState *values;

		if (!OidIsValid(array_type_of(column)))
			continue;
		values = initArrayResult(type, CurrentMemoryContext, false);
		for (int n = 0; n < run->distinct; n++)
		{
			const Key  *key = &run->keys[run->sorted[n]];

			if (!key->isnull[i])
				accumArrayResult(values, key->values[i], false, type, CurrentMemoryContext);
		}
		bindings_set(lookup->bindings, i, makeArrayResult(values, CurrentMemoryContext), false);
	}
}

/* Until the rows are sorted, each has the index of its key for an ordinal. */
static bool
keep_wanted_row(TupleTableSlot *row, void *arg)
{
	LookupRun  *run = arg;
	Key			key = row_key(run->keyed, row);

	for (int low = 0, high = run->distinct; low < high;)
	{
		int			middle = low + (high - low) / 2;
		int			order = keyset_compare(run->keyed->keyset, run->keys[run->sorted[middle]], key);

		if (order == 0)
		{
			chunk_add_row(run->chunk, row)->ordinal = run->sorted[middle];
			break;
		}
		low = order < 0 ? middle + 1 : low;
		high = order < 0 ? high : middle;
	}
	return run->chunk->bytes <= run->max_bytes;
}

static KeyMatch *
sort_rows(Chunk *chunk, const int *firsts, int count)
{
	KeyMatch   *matches = palloc0(count * sizeof(KeyMatch));
	ChunkItem  *found = palloc_extended(chunk->count * sizeof(ChunkItem), MCXT_ALLOC_HUGE);

	for (int i = 0; i < chunk->count; i++)
	{
		found[i] = chunk->items[i];
		matches[found[i].ordinal].end++;
	}
	for (int i = 0, start = 0; i < count; i++)
	{
		int			rows = matches[i].end;

		matches[i] = (KeyMatch) {start, start};
		start += rows;
	}
	for (int i = 0; i < chunk->count; i++)
	{
		int			place = matches[found[i].ordinal].end++;

		chunk->items[place] = found[i];
		chunk->items[place].ordinal = place;
	}
	for (int i = 0; i < count; i++)
		if (firsts != NULL && firsts[i] != i)
			matches[i] = (KeyMatch) {matches[firsts[i]].first, matches[firsts[i]].end, true};
	pfree(found);
	return matches;
}

KeyMatch *
key_lookup_run(KeyLookup *lookup, const Key *keys, int count, Size max_bytes, Chunk *chunk)
{
	LookupRun	run = {lookup->keyed, keys, .chunk = chunk, .max_bytes = max_bytes};
	int		   *firsts = sort_keys(&run, count);
	ItemErrors	item_errors = {.suspect = -1};
	ItemList	wanted = {lookup->key_columns, palloc(run.distinct * sizeof(ChunkItem)), run.distinct, &item_errors};
	bool		locks = row_locks_apply(lookup->locks);
	Bitmapset  *with_nulls = NULL;
	Statement  *statement;

	for (int n = 0; n < run.distinct; n++)
	{
		const Key  *key = &keys[run.sorted[n]];

		wanted.items[n] = (ChunkItem) {key->values, key->isnull, n};
		for (int i = 0; i < lookup->key_columns->natts; i++)
			if (key->isnull[i])
				with_nulls = bms_add_member(with_nulls, i);
	}
	if (lookup->statements[locks] == NULL)
		prepare_statement(lookup, locks);
	statement = with_nulls ? build_for_all_keys(lookup, locks, with_nulls) : lookup->statements[locks];
	if (with_nulls != NULL || !lookup->runs_for_each_key[locks])
		bind_keys(lookup, &run);

	if (locks && lookup->locks->runs_twice)
		statement_run_on(statement, &wanted, NULL, NULL);
	statement_run_on(statement, &wanted, keep_wanted_row, &run);
	return chunk->bytes <= max_bytes ? sort_rows(chunk, firsts, count) : NULL;
}

static bool
keep_joined_row(TupleTableSlot *row, void *arg)
{
	LookupRun  *run = arg;
	ChunkItem  *item = chunk_add_row(run->chunk, row);

	item->ordinal = DatumGetInt32(item->values[row->tts_tupleDescriptor->natts - 1]);
	return run->chunk->bytes <= run->max_bytes;
}

KeyMatch *
key_lookup_join(KeyLookup *lookup, const Key *keys, const RowPlace *places, int count, Size max_bytes, Chunk *chunk)
{
	ItemErrors	item_errors = {.suspect = -1};
	ItemList	wanted = {lookup->key_columns, palloc(count * sizeof(ChunkItem)), count, &item_errors, places};
	bool		locks = row_locks_apply(lookup->locks);

	for (int n = 0; n < count; n++)
		wanted.items[n] = (ChunkItem) {keys[n].values, keys[n].isnull, n};
	if (lookup->joins[locks] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(lookup));

		lookup->joins[locks] = build_join(lookup, locks);
		MemoryContextSwitchTo(caller);
	}
	statement_run_on(lookup->joins[locks], &wanted, keep_joined_row, &(LookupRun) {.chunk = chunk, .max_bytes = max_bytes});
	return chunk->bytes <= max_bytes ? sort_rows(chunk, NULL, count) : NULL;
}

Key *
keys_of_items(const ChunkItem *items, int count, const int *columns, int width)
{
	Key		   *keys = palloc(count * sizeof(Key));
	Datum	   *values = palloc((Size) count * width * sizeof(Datum));
	bool	   *isnull = palloc((Size) count * width * sizeof(bool));

	for (int n = 0; n < count; n++, values += width, isnull += width)
	{
		keys[n] = (Key) {values, isnull};
		for (int i = 0; i < width; i++)
		{
			values[i] = items[n].values[columns[i]];
			isnull[i] = items[n].isnull[columns[i]];
		}
	}
	return keys;
}
