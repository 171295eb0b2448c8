/*
 * row_balance.c
 *		Finding the rows that a table's pages have gained, and none of them has lost.
 *
 * Gains and losses are sorted together, so that each loss can cancel one gain.
 * After a rewrite that is every row twice, so 64 neighbouring places share one element
 * of the sort, with a bit each.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "base/values.h"
#include "reader/mark/key_probes.h"
#include "reader/mark/row_balance.h"

#define PLACES_SHIFT 6
#define PLACES_PER_CHANGE (1 << PLACES_SHIFT)

enum
{
	CHANGE_GROUP, CHANGE_HASH, CHANGE_IS_GAIN, CHANGE_BITS, CHANGE_KEY, CHANGE_COLUMNS
};

typedef struct Change
{
	int64		group;			/* the high bits of its places */
	uint32		hash;
	bool		is_gain;
	uint64		bits;
	Datum		key;			/* of a gain whose place does not give it */
} Change;

struct RowBalance
{
	const RisingKey *key;
	bool		key_is_place;
	Datum		through;
	bool		has_gains;
	Tuplesortstate *sort;		/* NULL if no gain can count */
	TupleTableSlot *slot;

	/* Of the group that is being read: how many losses each place has left. */
	int64		losses[PLACES_PER_CHANGE];
	List	   *late_keys;
};

RowBalance *
row_balance_begin(const RisingKey *key, const char *through)
{
	RowBalance *balance = palloc(sizeof(RowBalance));
	TupleDesc	desc = CreateTemplateTupleDesc(CHANGE_COLUMNS);
	AttrNumber	columns[] = {CHANGE_GROUP + 1, CHANGE_HASH + 1, CHANGE_IS_GAIN + 1};
	Oid			operators[] = {Int8LessOperator, Int8LessOperator, Int8LessOperator};
	Oid			collations[] = {InvalidOid, InvalidOid, InvalidOid};
	bool		nulls_first[] = {false, false, false};

	*balance = (RowBalance) {key, key_is_place(key)};
	if (through == NULL)
		return balance;
	balance->through = value_from_text(through, key->type, -1);
	for (int i = 0; i < CHANGE_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, i == CHANGE_KEY ? key->type : INT8OID, -1, 0);
	balance->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	balance->sort = tuplesort_begin_heap(desc, lengthof(columns), columns, operators, collations, nulls_first,
										 maintenance_work_mem, NULL, TUPLESORT_NONE);
	return balance;
}

static void
put_change(RowBalance *balance, const Change *change)
{
	TupleTableSlot *slot = ExecClearTuple(balance->slot);

	slot->tts_values[CHANGE_GROUP] = Int64GetDatum(change->group);
	slot->tts_values[CHANGE_HASH] = Int64GetDatum(change->hash);
	slot->tts_values[CHANGE_IS_GAIN] = Int64GetDatum(change->is_gain);
	slot->tts_values[CHANGE_BITS] = UInt64GetDatum(change->bits);
	slot->tts_values[CHANGE_KEY] = change->key;
	memset(slot->tts_isnull, false, CHANGE_COLUMNS * sizeof(bool));
	slot->tts_isnull[CHANGE_KEY] = balance->key_is_place || !change->is_gain;
	tuplesort_puttupleslot(balance->sort, ExecStoreVirtualTuple(slot));
	balance->has_gains |= change->is_gain;
}

static bool
get_change(RowBalance *balance, Change *change)
{
	const Datum *values = balance->slot->tts_values;

	CHECK_FOR_INTERRUPTS();
	if (!tuplesort_gettupleslot(balance->sort, true, false, balance->slot, NULL))
		return false;
	slot_getallattrs(balance->slot);
	*change = (Change) {
		DatumGetInt64(values[CHANGE_GROUP]), (uint32) DatumGetInt64(values[CHANGE_HASH]), DatumGetInt64(values[CHANGE_IS_GAIN]) != 0,
		DatumGetUInt64(values[CHANGE_BITS]), values[CHANGE_KEY]
	};
	return true;
}

static inline void
add_entries(RowBalance *balance, const PageEntries *entries, bool is_gain)
{
	Change		change = {0};

	for (int i = 0; balance->sort != NULL && i < entries->count; i++)
	{
		const RowEntry *entry = &entries->items[i];
		int64		group = entry->place >> PLACES_SHIFT;
		uint64		bit = UINT64CONST(1) << (entry->place & (PLACES_PER_CHANGE - 1));

		if (is_gain && rising_key_compare(balance->key, entry->key, balance->through) > 0)
			continue;
		if (change.bits != 0 && balance->key_is_place && change.group == group && change.hash == entry->hash && (change.bits & bit) == 0)
		{
			change.bits |= bit;
			continue;
		}
		if (change.bits != 0)
			put_change(balance, &change);
		change = (Change) {group, entry->hash, is_gain, bit, entry->key};
	}
	if (change.bits != 0)
		put_change(balance, &change);
}

void
row_balance_gain(RowBalance *balance, const PageEntries *entries)
{
	add_entries(balance, entries, true);
}

void
row_balance_lose(RowBalance *balance, const PageEntries *entries)
{
	add_entries(balance, entries, false);
}

bool
row_balance_has_gains(const RowBalance *balance)
{
	return balance->has_gains;
}

static void
count_change(RowBalance *balance, const Change *change)
{
	for (uint64 bits = change->bits; bits != 0; bits &= bits - 1)
	{
		int			bit = pg_rightmost_one_pos64(bits);

		if (!change->is_gain)
			balance->losses[bit]++;
		else if (balance->losses[bit] > 0)
			balance->losses[bit]--;
		else
		{
			Datum		key = balance->key_is_place ? key_at_place(balance->key, change->group * PLACES_PER_CHANGE + bit) : change->key;

			balance->late_keys = lappend(balance->late_keys, value_to_text(key, balance->key->type));
		}
	}
}

/* A group's losses come before its gains. */
static void
store_late_keys(RowBalance *balance, const Census *census, int64 mark_id)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride late keys", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Change		previous = {0};

	tuplesort_performsort(balance->sort);
	for (Change change; get_change(balance, &change); previous = change)
	{
		if (change.group != previous.group || change.hash != previous.hash)
			memset(balance->losses, 0, sizeof(balance->losses));
		count_change(balance, &change);
		if (list_length(balance->late_keys) >= KEYS_PER_PROBE)
		{
			late_keys_add(census, mark_id, balance->late_keys);
			balance->late_keys = NIL;
			MemoryContextReset(context);
		}
	}
	if (balance->late_keys != NIL)
		late_keys_add(census, mark_id, balance->late_keys);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

void
row_balance_end(RowBalance *balance, const Census *census, int64 mark_id)
{
	if (balance->has_gains)
		store_late_keys(balance, census, mark_id);
	if (balance->sort != NULL)
	{
		ExecDropSingleTupleTableSlot(balance->slot);
		tuplesort_end(balance->sort);
	}
	pfree(balance);
}
