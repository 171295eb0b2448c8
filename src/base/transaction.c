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

static void
set_local(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

void
transaction_begin(int isolation, int64 timeout_ms)
{
	MemoryContext context = CurrentMemoryContext;

	/* A busy job never sleeps, and would keep a new server from starting. */
	if (!PostmasterIsAlive())
		proc_exit(1);
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	XactIsoLevel = isolation;
	MemoryContextSwitchTo(context);

	deadline = DT_NOEND;
	if (timeout_ms > 0)
	{
		deadline = TimestampTzPlusMilliseconds(GetCurrentStatementStartTimestamp(), timeout_ms);
		enable_timeout_at(STATEMENT_TIMEOUT, deadline);
	}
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
	/* A timeout that came too late for this transaction must not hit the next. */
	if (deadline != DT_NOEND)
	{
		disable_timeout(STATEMENT_TIMEOUT, true);
		if (get_timeout_indicator(STATEMENT_TIMEOUT, true))
			QueryCancelPending = false;
	}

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
