/*
 * run.c
 *		What every kind of step needs while it runs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "shmem/slots.h"
#include "step/run.h"

JobRun	   *running_job;
StepRun    *running_step;

void
run_within(JobRun *job, StepRun *step, Action action, void *arg)
{
	JobRun	   *outer_job = running_job;
	StepRun    *outer_step = running_step;

	running_job = job;
	running_step = step;
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		running_job = outer_job;
		running_step = outer_step;
	}
	PG_END_TRY();
}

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

bool
step_is_asked_to_leave(const StepRun *step)
{
	return step->can_hand_back && helper_must_leave(step->id);
}

void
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
	meter_switch(&step->meter, ACTIVITY_WAIT);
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
	meter_switch(&step->meter, ACTIVITY_NONE);
	return !stop_is_due(step->job);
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
