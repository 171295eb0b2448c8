/*
 * clock.c
 *		Running SQL as if its transaction had begun at another time.
 *
 * Replacing now() in a statement would miss 'today', age(), and the functions,
 * defaults and triggers that it calls.  All of them ask for the start of the
 * transaction, so that is what we set, as a parallel worker does to agree with
 * its leader.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"

#include "dml/clock.h"

static void
set_start_times(TimestampTz transaction, TimestampTz statement)
{
	int			worker = ParallelWorkerNumber;

	/* The setter only assigns the two, but asserts that a parallel worker calls it. */
	ParallelWorkerNumber = 0;
	SetParallelStartTimestamps(transaction, statement);
	ParallelWorkerNumber = worker;
}

void
run_as_of(TimestampTz instant, Action action, void *arg)
{
	TimestampTz transaction = GetCurrentTransactionStartTimestamp();
	TimestampTz statement = GetCurrentStatementStartTimestamp();

	set_start_times(instant, instant);
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		set_start_times(transaction, statement);
	}
	PG_END_TRY();
}
