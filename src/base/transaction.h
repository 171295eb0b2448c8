/*
 * transaction.h
 *		A background worker's transactions.
 */
#ifndef STRIDE_BASE_TRANSACTION_H
#define STRIDE_BASE_TRANSACTION_H

/* An asynchronous commit may be lost in a crash, with all that follow it. */
typedef enum Durability
{
	COMMIT_AS_SET,				/* as synchronous_commit says in this session */
	COMMIT_ASYNC,
	COMMIT_DURABLE
} Durability;

/* All of these keep the caller's memory context current. */

/* For a job's own SQL.  A timeout of 0 is none. */
extern void transaction_begin(int isolation, int64 timeout_ms);
extern void transaction_commit(Durability durability);
extern void transaction_abort(void);
extern bool transaction_timed_out(void);

/* The time between these does not count.  The first returns how much is left, or 0, for the second. */
extern int64 transaction_suspend_timeout(void);
extern void transaction_resume_timeout(int64 left_us);

/* For the extension's records: never cancelled, never read-only. */
extern void bookkeeping_begin(void);
extern void bookkeeping_commit(Durability durability);

#endif							/* STRIDE_BASE_TRANSACTION_H */
