/*
 * horizon.h
 *		Which transactions had not ended at some moment.
 */
#ifndef STRIDE_READER_MARK_HORIZON_H
#define STRIDE_READER_MARK_HORIZON_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"
#include "utils/snapshot.h"

/* Unlike a snapshot, it can be stored for any length of time.  Its ids have their epochs. */
typedef struct Horizon
{
	int64		next_xid;
	XLogRecPtr	lsn;			/* transactions from next_xid on have no WAL before it */
	List	   *running;		/* the earlier ids, in ascending runs */
} Horizon;

/* In both, the current transaction counts as ended.  Under repeatable read, the second is that of its snapshot. */
extern Horizon *horizon_now(void);
extern Horizon *horizon_of_queries(void);

/* The latest transaction before the horizon's next_xid that can have had this id.  Negative if there is none. */
extern int64 horizon_widen(const Horizon *horizon, TransactionId xid);

/* Was the transaction still to end? */
extern bool horizon_precedes(const Horizon *horizon, int64 xid);

/* Adds one from before next_xid that it does not yet precede. */
extern void horizon_add_running(Horizon *horizon, int64 xid);

extern Jsonb *horizon_store(const Horizon *horizon);
extern Horizon *horizon_load(Jsonb *stored);

#endif							/* STRIDE_READER_MARK_HORIZON_H */
