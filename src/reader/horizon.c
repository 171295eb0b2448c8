/*
 * horizon.c
 *		Which transactions had not ended at some moment.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "base/json.h"
#include "compat.h"
#include "reader/horizon.h"

static Horizon *
take_horizon(Snapshot (*take_snapshot) (void))
{
	Horizon    *horizon = palloc0(sizeof(Horizon));
	Snapshot	snapshot;

	horizon->lsn = GetXLogInsertRecPtr();
	horizon->next_xid = (int64) U64FromFullTransactionId(ReadNextFullTransactionId());
	snapshot = take_snapshot();
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		horizon->running = lappend_int(horizon->running, (int) snapshot->xip[i]);
	for (int i = 0; i < snapshot->subxcnt; i++)
		horizon->running = lappend_int(horizon->running, (int) snapshot->subxip[i]);

	/* A snapshot does not list those that began after the latest one to end. */
	for (TransactionId xid = snapshot->xmax; (int32) (xid - (TransactionId) horizon->next_xid) < 0; xid++)
	{
		if (!TransactionIdIsCurrentTransactionId(xid))
			horizon->running = lappend_int(horizon->running, (int) xid);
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
	return xid >= horizon->next_xid || (xid >= 0 && list_member_int(horizon->running, (int) xid));
}

Jsonb *
horizon_store(const Horizon *horizon)
{
	JsonBuilder stored;
	List	   *running = NIL;

	for (int i = 0; i < list_length(horizon->running); i++)
		running = lappend(running, psprintf("%u", (TransactionId) list_nth_int(horizon->running, i)));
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
	foreach_ptr(char, xid, json_texts(stored, "running"))
		horizon->running = lappend_int(horizon->running, (int) pg_strtoint64(xid));
	return horizon;
}
