/*
 * transaction.c
 *		A background worker's transactions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/transaction.h"

static TimestampTz deadline;
static bool is_last_commit;		/* not a COMMIT within a tasklet's procedure */

static void
set_local(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

/* A timeout that fired just as the work ended must not cancel whatever runs next. */
static void
stop_timeout(void)
{
	disable_timeout(STATEMENT_TIMEOUT, true);
	if (get_timeout_indicator(STATEMENT_TIMEOUT, true))
		QueryCancelPending = false;
}

/*
 * A cancel ends the wait for a synchronous standby with only a warning, and the
 * job would go on without it.  So the timeout is off during each commit, those
 * of a tasklet's procedure included.  Deferred triggers have run by then.
 */
static void
suspend_timeout_to_commit(XactEvent event, void *arg)
{
	if (deadline != DT_NOEND && event == XACT_EVENT_PRE_COMMIT)
		stop_timeout();
	else if (deadline != DT_NOEND && event == XACT_EVENT_COMMIT && !is_last_commit)
		enable_timeout_at(STATEMENT_TIMEOUT, deadline);
}

void
transaction_begin(int isolation, int64 timeout_ms)
{
	static bool has_callback;
	MemoryContext context = CurrentMemoryContext;

	if (!has_callback)
		RegisterXactCallback(suspend_timeout_to_commit, NULL);
	has_callback = true;

	/* A busy worker never waits on its latch, so it would outlive the postmaster and keep a new one from starting. */
	if (!PostmasterIsAlive())
		proc_exit(1);
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	XactIsoLevel = isolation;
	MemoryContextSwitchTo(context);

	deadline = DT_NOEND;
	is_last_commit = false;
	if (timeout_ms > 0)
	{
		deadline = TimestampTzPlusMilliseconds(GetCurrentStatementStartTimestamp(), timeout_ms);
		enable_timeout_at(STATEMENT_TIMEOUT, deadline);
	}
}

int64
transaction_suspend_timeout(void)
{
	int64		left_us = deadline != DT_NOEND ? deadline - GetCurrentTimestamp() : 0;

	if (left_us <= 0 || !get_timeout_active(STATEMENT_TIMEOUT))
		return 0;
	stop_timeout();
	deadline = DT_NOEND;
	return left_us;
}

void
transaction_resume_timeout(int64 left_us)
{
	if (left_us > 0)
		enable_timeout_at(STATEMENT_TIMEOUT, deadline = GetCurrentTimestamp() + left_us);
}

/* A cancel and a timeout share a SQLSTATE; the clock tells them apart. */
bool
transaction_timed_out(void)
{
	return GetCurrentTimestamp() >= deadline;
}

static void
after_transaction(MemoryContext context)
{
	if (deadline != DT_NOEND)
		stop_timeout();

	/* Without this, autovacuum learns of the changes only when we exit. */
	pgstat_report_stat(false);
	MemoryContextSwitchTo(context);
}

void
transaction_commit(Durability durability)
{
	MemoryContext context = CurrentMemoryContext;

	if (durability == COMMIT_ASYNC && synchronous_commit != SYNCHRONOUS_COMMIT_OFF)
		set_local("synchronous_commit", "off");
	else if (durability == COMMIT_DURABLE && synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
	{
		/* The server's own level may include waiting for a standby. */
		set_local("synchronous_commit", NULL);
		if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
			set_local("synchronous_commit", "local");
	}
	EndImplicitTransactionBlock();
	is_last_commit = true;
	CommitTransactionCommand();
	after_transaction(context);
}

void
transaction_abort(void)
{
	MemoryContext context = CurrentMemoryContext;

	AbortCurrentTransaction();
	after_transaction(context);
}

void
bookkeeping_begin(void)
{
	HOLD_CANCEL_INTERRUPTS();
	transaction_begin(XACT_READ_COMMITTED, 0);
	XactReadOnly = false;
	if (LockTimeout > 0)
		set_local("lock_timeout", "0");
}

void
bookkeeping_commit(Durability durability)
{
	transaction_commit(durability);
	RESUME_CANCEL_INTERRUPTS();
}
