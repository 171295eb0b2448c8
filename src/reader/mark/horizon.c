/*
 * horizon.c
 *		Which transactions had not ended at some moment.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/json.h"
#include "compat.h"
#include "reader/mark/horizon.h"

/* A loop that catches errors uses an id for each turn, so there may be millions in a row. */
typedef struct XidRun
{
	int64		first;
	int64		last;
} XidRun;

static XidRun *
run_at(const Horizon *horizon, int place)
{
	return place < list_length(horizon->running) ? list_nth(horizon->running, place) : NULL;
}

/* The place of the first run that does not end before the id. */
static int
place_of(const Horizon *horizon, int64 xid)
{
	int			low = 0;
	int			high = list_length(horizon->running);

	while (low < high)
	{
		int			middle = low + (high - low) / 2;

		if (run_at(horizon, middle)->last < xid)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
insert_run(Horizon *horizon, int place, XidRun run)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(horizon));
	XidRun	   *copy = palloc(sizeof(XidRun));

	*copy = run;
	horizon->running = list_insert_nth(horizon->running, place, copy);
	MemoryContextSwitchTo(caller);
}

void
horizon_add_running(Horizon *horizon, int64 xid)
{
	int			place = place_of(horizon, xid);

	if (place > 0 && run_at(horizon, place - 1)->last == xid - 1)
		run_at(horizon, place - 1)->last = xid;
	else
		insert_run(horizon, place, (XidRun) {xid, xid});
}

/* The snapshot is taken after next_xid is read, and may have later ids. */
static void
add_if_earlier(Horizon *horizon, TransactionId xid)
{
	if ((int32) (xid - (TransactionId) horizon->next_xid) < 0)
		horizon_add_running(horizon, horizon_widen(horizon, xid));
}

/* A copy of a snapshot that has overflowed keeps the count of its subtransactions, but not their ids. */
static void
add_listed(Horizon *horizon, Snapshot snapshot)
{
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		add_if_earlier(horizon, snapshot->xip[i]);
	for (int i = 0; snapshot->subxip != NULL && i < snapshot->subxcnt; i++)
		add_if_earlier(horizon, snapshot->subxip[i]);
}

static Horizon *
take_horizon(Snapshot (*take_snapshot) (void))
{
	Horizon    *horizon = palloc0(sizeof(Horizon));
	Snapshot	snapshot;

	horizon->lsn = GetXLogInsertRecPtr();
	horizon->next_xid = (int64) U64FromFullTransactionId(ReadNextFullTransactionId());
	snapshot = take_snapshot();
	add_listed(horizon, snapshot);

	/* A snapshot does not list those that began after the latest one to end. */
	for (TransactionId xid = snapshot->xmax; (int32) (xid - (TransactionId) horizon->next_xid) < 0; xid++)
	{
		if (TransactionIdIsNormal(xid) && !TransactionIdIsCurrentTransactionId(xid))
			add_if_earlier(horizon, xid);
	}
	return horizon;
}

Horizon *
horizon_now(void)
{
	return take_horizon(GetLatestSnapshot);
}

Horizon *
horizon_of_queries(void)
{
	return take_horizon(GetTransactionSnapshot);
}

int64
horizon_widen(const Horizon *horizon, TransactionId xid)
{
	return TransactionIdIsNormal(xid) ? horizon->next_xid - 1 - (uint32) (horizon->next_xid - 1 - xid) : -1;
}

bool
horizon_precedes(const Horizon *horizon, int64 xid)
{
	const XidRun *run = run_at(horizon, place_of(horizon, xid));

	return xid >= horizon->next_xid || (run != NULL && run->first <= xid);
}

Jsonb *
horizon_store(const Horizon *horizon)
{
	JsonBuilder stored;
	List	   *running = NIL;

	foreach_ptr(XidRun, run, horizon->running)
		running = lappend(running, psprintf(INT64_FORMAT " " INT64_FORMAT, run->first, run->last));
	json_begin(&stored);
	json_put_int(&stored, "next_xid", horizon->next_xid);
	json_put_int(&stored, "lsn", (int64) horizon->lsn);
	json_put_texts(&stored, "running", running);
	return json_finish(&stored);
}

Horizon *
horizon_load(Jsonb *stored)
{
	Horizon    *horizon = palloc(sizeof(Horizon));

	*horizon = (Horizon) {json_int(stored, "next_xid", 0), (XLogRecPtr) json_int(stored, "lsn", 0)};
	foreach_ptr(char, text, json_texts(stored, "running"))
	{
		char	   *last;
		int64		first = strtoi64(text, &last, 10);

		insert_run(horizon, list_length(horizon->running), (XidRun) {first, strtoi64(last, NULL, 10)});
	}
	return horizon;
}
