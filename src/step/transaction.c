/*
 * transaction.c
 *		A step's transactions, and the progress that they record.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "storage/proc.h"
#include "utils/snapmgr.h"

#include "base/transaction.h"
#include "query/remote_write.h"
#include "repository/partitions.h"
#include "repository/steps.h"
#include "shmem/slots.h"
#include "step/remote_locks.h"
#include "step/transaction.h"
#include "step/watchdog.h"

int64
step_timeout_ms(const StepRun *step)
{
	return step->definition->timeout_ms == LIMIT_UNSET ? StatementTimeout : step->definition->timeout_ms;
}

void
step_transaction_open_at(StepRun *step, int isolation)
{
	reload_settings_if_asked();
	slot_show_wait(NULL);
	step->added = (Counters) {0};
	transaction_begin(isolation, step_timeout_ms(step));
	meter_switch(&step->meter, ACTIVITY_WRITE);
	watchdog_start();
	footprint_watch(step->footprint);
	watch_for_remote_locks();

	/* Outside a block, Citus takes each statement for the whole transaction, and lets a shard commit it at once. */
	BeginImplicitTransactionBlock();
}

void
step_transaction_open(StepRun *step, bool needs_repeatable_read)
{
	int			isolation = step->definition->isolation;

	if (isolation == ISOLATION_UNSET)
		isolation = Max(DefaultXactIsoLevel, needs_repeatable_read ? XACT_REPEATABLE_READ : 0);
	step_transaction_open_at(step, isolation);
}

void
step_transaction_begin(StepRun *step)
{
	step_transaction_open(step, false);
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
step_save_progress(StepRun *step, Jsonb *checkpoint, bool completes)
{
	Counters	counters;

	meter_take(&step->meter, &step->partition->counters);
	counters = step->partition->counters;
	counters_add(&counters, &step->added);
	checkpoint_save(step->partition, &counters, checkpoint, completes);
}

static void
commit(StepRun *step, Durability durability)
{
	PopActiveSnapshot();

	/* Deferred triggers can wait for locks too, but the commit itself must not be cancelled. */
	AfterTriggerFireDeferred();
	watchdog_stop();
	transaction_commit(durability);
	meter_switch(&step->meter, ACTIVITY_NONE);
	if (step->partition != NULL)
		counters_add(&step->partition->counters, &step->added);
	step->added = (Counters) {0};
}

/*
 * If a crash lost this commit, effects that no rollback undoes would be repeated.
 * We do not see COPY or DDL reach Citus's other servers.  Their two-phase commit
 * makes them safe, provided that ours is durable.
 */
void
step_transaction_commit(StepRun *step)
{
	bool		may_have_effects = step->has_external_effects || step->writes_elsewhere || remote_writes_are_possible();

	commit(step, may_have_effects ? COMMIT_DURABLE : COMMIT_AS_SET);
}

void
step_transaction_commit_durably(StepRun *step)
{
	commit(step, COMMIT_DURABLE);
}

void
step_complete_partition(StepRun *step, const char *exit_code)
{
	bookkeeping_begin();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (exit_code != NULL)
		step_choose_exit_code(step->id, exit_code);
	meter_take(&step->meter, &step->partition->counters);
	checkpoint_save(step->partition, &step->partition->counters, NULL, true);
	PopActiveSnapshot();
	bookkeeping_commit(COMMIT_ASYNC);
}
