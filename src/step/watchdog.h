/*
 * watchdog.h
 *		A timer that cancels a transaction before it keeps other sessions waiting.
 */
#ifndef STRIDE_STEP_WATCHDOG_H
#define STRIDE_STEP_WATCHDOG_H

#include "storage/lock.h"

/* The waits for locks that a transaction gives up rather than sit out. */
typedef enum YieldPolicy
{
	YIELD_NEVER,
	YIELD_FOR_DDL,				/* for a table, if sessions would queue behind us meanwhile */
	YIELD_FOR_TABLES,			/* and for other objects, but not for rows */
	YIELD_ALWAYS				/* and it gives way to a session that waits for it */
} YieldPolicy;

typedef struct AwaitedLock
{
	LOCKTAG		tag;
	LOCKMODE	mode;			/* NoLock for none */
} AwaitedLock;

typedef enum WatchdogVerdict
{
	NOT_GIVEN_UP,
	GIVEN_UP_FOR_LOCK,
	GIVEN_UP_FOR_WAITER,
	GIVEN_UP_FOR_TIME
} WatchdogVerdict;

/* deadlock_timeout, within reason: no session should wait for us this long. */
extern int	tolerable_wait_ms(void);

/* In a transaction.  Until it is told more, the watchdog only measures the waits for locks. */
extern void watchdog_start(void);

/* "known" may be a lock that was not to be had just now, and is not waited for again. */
extern void watchdog_yield(YieldPolicy policy, const AwaitedLock *known);

/*
 * A lock that was given up for has been released, and the next in its queue may
 * have it by now.  Later tries wait longer, until one commits, or a lock that is
 * never free would never be ours.
 */
extern void watchdog_note_missed_turn(void);

/* From now on the transaction may hold locks on another server, whose waiters cannot be seen.  So one is assumed. */
extern void watchdog_assume_waiter(void);

/* In a worker: for any lock in this database.  In a client's session: for a row of its transaction. */
extern bool another_session_waits(void);

/* Gives up after so long from now, not counting fixed work. */
extern void watchdog_limit_time(int64 limit_ms);

/* Gives up, as for time, once a test is true.  It is called in a signal handler. */
extern void watchdog_end_when(bool (*test) (void));

/* Before the commit.  A rollback stops it too. */
extern void watchdog_stop(void);

/* Was this error, which ended the watched transaction, our own doing?  Sets "lock" if a lock was why. */
extern WatchdogVerdict watchdog_verdict(const ErrorData *error, AwaitedLock *lock);

/* A running total of the microseconds spent waiting for locks, from samples. */
extern int64 watchdog_lock_wait_us(void);

/* Do ordinary reads or writes of a table wait behind a request for this lock? */
static inline bool
lock_blocks_table(const AwaitedLock *lock)
{
	return lock->tag.locktag_type == LOCKTAG_RELATION && lock->mode >= ShareLock;
}

#endif							/* STRIDE_STEP_WATCHDOG_H */
