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

/* No latch is set when max_runtime is up, so a sleeper looks now and then. */
#define DEADLINE_POLL_MS 200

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

static void
nap(long milliseconds)
{
	WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, Min(milliseconds, DEADLINE_POLL_MS),
			  PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	reload_settings_if_asked();
}

/* The reason stays on show until the next transaction of the step. */
static void
begin_wait(StepRun *step, const char *waiting_for)
{
	slot_show_wait(waiting_for);
	meter_switch(&step->meter, ACTIVITY_WAIT);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(true);
}

static void
end_wait(StepRun *step)
{
	pgstat_report_activity(STATE_RUNNING, NULL);
	meter_switch(&step->meter, ACTIVITY_NONE);
}

bool
step_idle(StepRun *step, int64 milliseconds, const char *waiting_for)
{
	TimestampTz until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
	long		left;

	step_begin_idle(step);
	begin_wait(step, waiting_for);
	while (!stop_is_due(step->job) &&
		   (left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until)) > 0)
	{
		nap(left);
		step_park_if_asked(step);
	}
	end_wait(step);
	return !stop_is_due(step->job);
}

bool
step_lacks_slot(StepRun *step)
{
	if (slot_try_end_idle())
		return false;
	begin_wait(step, "worker slot");
	nap(DEADLINE_POLL_MS);
	end_wait(step);
	return true;
}

/* A job that is to stop has next to nothing left to do, and does it without a slot. */
bool
step_end_idle(StepRun *step)
{
	while (!stop_is_due(step->job))
		if (!step_lacks_slot(step))
			return true;
	return false;
}

bool
step_sleep(StepRun *step, int64 milliseconds, const char *waiting_for)
{
	return step_idle(step, milliseconds, waiting_for) && step_end_idle(step);
}

ItemEnvironment
step_environment(const StepRun *step)
{
	return (ItemEnvironment) {
		.params = step->params,
		.footprint = step->footprint,
		.job_id = step->job->execution->job_id,
		.instance_id = step->job->execution->instance_id,
		.step_name = step->definition->name,
		.step_id = step->id,
		.launched_at = step->job->launched_at,
		.replay_id = step_is_replay(step) ? step->job->execution->id : 0,
	};
}
