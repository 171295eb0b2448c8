/*
 * late_rows.c
 *		Learning when no more rows can arrive with keys up to some value.
 *
 * The way is to find the open transactions that could write one, and to see
 * them end.  Those that begin later have higher keys, and do not matter.
 *
 * nextval() locks its sequence until the transaction ends, so for a sequence
 * they are the holders of that lock.  For the clock they are all that began
 * early enough, whatever they have done so far.  With a lag, they are those
 * that have written the table when the lag has passed.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "reader/mark/late_rows.h"
#include "repository/open_transactions.h"

#define LONGEST_BRIEF_NAP_MS 64
#define OPEN_TRANSACTION "open transaction"

LateRows *
late_rows_create(const RisingKey *key, const char *target)
{
	LateRows   *late = palloc(sizeof(LateRows));

	*late = (LateRows) {key, pstrdup(target), GetCurrentTimestamp(),
		AllocSetContextCreate(CurrentMemoryContext, "pg_stride late rows", ALLOCSET_SMALL_SIZES)};
	return late;
}

static List *
written_tables(const LateRows *late)
{
	return find_all_inheritors(late->key->column.table, NoLock, NULL);
}

static void
note_awaited(LateRows *late, const OpenTransaction *open)
{
	late->awaited_pid = open->pid;
	late->waiting_for = open->pid != 0 ? OPEN_TRANSACTION : psprintf("prepared transaction %s", open->prepared_xid);
}

/*
 * A transaction that is prepared shows no start, so those are looked for second.
 * One of unknown start holds back all the rows.
 */
static void
poll_clock(LateRows *late)
{
	const RisingKey *key = late->key;
	TimestampTz oldest = GetCurrentTimestamp();
	List	   *open = transactions_by_start();
	const char *before;

	late->waiting_for = "clock";
	if (open != NIL && ((OpenTransaction *) linitial(open))->start < oldest)
	{
		oldest = Max(((OpenTransaction *) linitial(open))->start, 0);
		note_awaited(late, linitial(open));
	}
	before = rising_key_before(key, oldest);
	late->writers = transactions_of_unknown_start(written_tables(late));
	late->knows_writers = keyset_compare(key->keyed->keyset, rising_key_at(key, before),
										 rising_key_at(key, late->target)) >= 0;
	if (late->writers == NIL)
		late->all_in_through = before;
}

static void
find_writers(LateRows *late)
{
	const RisingKey *key = late->key;

	if (key->source == KEY_FROM_CLOCK)
		poll_clock(late);
	else if (key->source == KEY_IS_LAGGING_VALUE && GetCurrentTimestamp() < late->created + key->lag_us)
		late->waiting_for = "lag";
	else
	{
		late->writers = transactions_writing(lappend_oid(key->source == KEY_FROM_SEQUENCE ? NIL : written_tables(late),
														 key->sequence));
		late->knows_writers = true;
	}
}

static void
poll_into(LateRows *late)
{
	const OpenTransaction *oldest;

	late->all_in_through = NULL;
	late->waiting_for = OPEN_TRANSACTION;
	late->awaited_pid = 0;
	if (late->knows_writers)
		late->writers = transactions_still_open(late->writers);
	else
		find_writers(late);
	late->are_all_in = late->knows_writers && late->writers == NIL;
	if (late->are_all_in)
		late->all_in_through = late->target;
	if (late->writers == NIL)
		return;
	note_awaited(late, oldest = linitial(late->writers));
	if (late->key->source == KEY_IS_LAGGING_TIME && !TIMESTAMP_IS_NOBEGIN(oldest->start))
		late->all_in_through = rising_key_before(late->key, oldest->start);
}

/* An error leaves it as it was. */
void
late_rows_poll(LateRows *late)
{
	LateRows	polled = *late;
	MemoryContext caller;

	if (late->are_all_in)
		return;
	polled.context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride late rows", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(polled.context);
	poll_into(&polled);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(polled.context, MemoryContextGetParent(late->context));
	MemoryContextDelete(late->context);
	*late = polled;
}

void
late_rows_wait_briefly(LateRows *late)
{
	late_rows_poll(late);
	for (long nap = 1; nap <= LONGEST_BRIEF_NAP_MS && !late->are_all_in; nap *= 2)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, nap, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		late_rows_poll(late);
	}
}
