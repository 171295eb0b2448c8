/*
 * run.c
 *		What every kind of step needs while it runs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/transaction.h"
#include "repository/checkpoint.h"
#include "repository/steps.h"
#include "shmem/slots.h"
#include "step/run.h"

JobRun	   *running_job;
StepRun    *running_step;

bool
stop_is_due(const JobRun *job)
{
	TimestampTz deadline = job->execution->deadline;

	return (my_slot != NULL && my_slot->stop) || (deadline != 0 && GetCurrentTimestamp() >= deadline);
}

bool
note_stop_seen(void)
{
	bool		is_due = stop_is_due(running_job);

	if (running_step != NULL)
		running_step->has_seen_stop |= is_due;
	return is_due;
}

static void
reload_settings_if_asked(void)
{
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

/* The reason stays on show until the next transaction of the step. */
bool
step_sleep(StepRun *step, int64 milliseconds, const char *waiting_for)
{
	TimestampTz until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
	long		left;

	slot_show_wait(waiting_for);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(true);
	while (!stop_is_due(step->job) &&
		   (left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until)) > 0)
	{
		/* No latch is set when max_runtime is up, so look now and then. */
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, Min(left, 200),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		reload_settings_if_asked();
	}
	pgstat_report_activity(STATE_RUNNING, NULL);
	return !stop_is_due(step->job);
}

int64
step_timeout_ms(const StepRun *step)
{
	return step->definition->timeout_ms == LIMIT_UNSET ? StatementTimeout : step->definition->timeout_ms;
}

void
step_transaction_begin(StepRun *step, bool needs_repeatable_read)
{
	const StepDefinition *definition = step->definition;
	int			isolation = definition->isolation;

	if (isolation == ISOLATION_UNSET)
		isolation = Max(DefaultXactIsoLevel, needs_repeatable_read ? XACT_REPEATABLE_READ : 0);
	reload_settings_if_asked();
	slot_show_wait(NULL);
	step->added = (Counters) {0};

	/* A rollback has undone the version of the partition's row whose place we remember. */
	if (step->partition != NULL && !step->partition->row_is_committed)
		step->partition->row_file = InvalidOid;
	transaction_begin(isolation, step_timeout_ms(step));

	/* Outside a block, Citus takes each statement for the whole transaction, and lets a shard commit it at once. */
	BeginImplicitTransactionBlock();
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
step_save_progress(StepRun *step, Jsonb *checkpoint, bool completes)
{
	Counters	counters = step->partition->counters;

	counters_add(&counters, &step->added);
	checkpoint_save(step->partition, &counters, checkpoint, completes);
}

static void
commit(StepRun *step, Durability durability)
{
	PopActiveSnapshot();
	transaction_commit(durability);
	if (step->partition != NULL)
	{
		counters_add(&step->partition->counters, &step->added);
		step->partition->row_is_committed = true;
	}
	step->added = (Counters) {0};
}

/* A crash must not make us repeat what has been done elsewhere for good. */
void
step_transaction_commit(StepRun *step)
{
	commit(step, step->has_external_effects || step->writes_elsewhere ? COMMIT_DURABLE : COMMIT_AS_SET);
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
	checkpoint_save(step->partition, &step->partition->counters, NULL, true);
	PopActiveSnapshot();
	bookkeeping_commit(COMMIT_ASYNC);
}

ItemEnvironment
step_environment(const StepRun *step)
{
	return (ItemEnvironment) {
		.params = step->params,
		.job_id = step->job->execution->job_id,
		.instance_id = step->job->execution->instance_id,
		.step_name = step->definition->name,
		.launched_at = step->job->launched_at,
		.replay_id = step_is_replay(step) ? step->job->execution->id : 0,
	};
}
