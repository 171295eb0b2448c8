/*
 * parking.c
 *		Leaving an idle job without a worker for a while; see runtime/parking.c.
 *
 * The worker notes the steps that it is in and exits, with their partitions
 * still claimed.  A later process goes back into the same steps.  The job must
 * not be able to tell, so a process that holds anything that the job's SQL may
 * rely on does not park.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/guc.h"

#include "base/json.h"
#include "base/transaction.h"
#include "repository/store.h"
#include "shmem/slots.h"
#include "step/run.h"

bool		is_returning_to_step;

static uint32
hash_session_settings(void)
{
	int			count;
	struct config_generic **settings = get_guc_variables(&count);
	uint32		hash = 0;

	for (int i = 0; i < count; i++)
	{
		char	   *setting;

		if (settings[i]->source != PGC_S_SESSION)
			continue;
		setting = psprintf("%s=%s", settings[i]->name, GetConfigOption(settings[i]->name, false, false));
		hash ^= hash_bytes((unsigned char *) setting, (int) strlen(setting));
	}
	return hash;
}

/* The steps around it run none of the job's SQL without preparing the session again. */
void
step_note_settings(StepRun *step)
{
	uint32		hash = hash_session_settings();

	for (; step != NULL; step = step->outer)
		step->settings_hash = hash;
}

static bool
has_session_state(const StepRun *step)
{
	bool		has_objects;

	bookkeeping_begin();
	has_objects = STORE("SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema() "
						"UNION ALL SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = $1 "
						"UNION ALL SELECT FROM pg_cursors WHERE is_holdable "
						"UNION ALL SELECT FROM pg_prepared_statements", ARG_INT(my_slot->pid))->count > 0;
	bookkeeping_commit(COMMIT_ASYNC);
	return has_objects || hash_session_settings() != step->settings_hash;
}

/* Declared effects may go through a connection that the job has opened. */
static bool
may_park(const StepRun *step)
{
	int			depth = 0;

	if (!step->can_park || step->has_session_state || stop_is_due(step->job) ||
		json_bool(step->definition->options, "external_effects", false))
		return false;
	for (; step != NULL; step = step->outer)
		if (!step->job->definition->restartable || step_is_replay(step) || ++depth > MAX_PARKED_STEPS)
			return false;
	return true;
}

void
step_begin_idle(StepRun *step)
{
	slot_begin_idle(may_park(step));
}

/* Stores the times and counts that no checkpoint has.  Returns the number of steps noted. */
static int
note_steps(StepRun *step, ParkedStep *steps)
{
	int			count = step->outer != NULL ? note_steps(step->outer, steps) : 0;
	Partition  *partition = step->partition;

	steps[count] = (ParkedStep) {step->id, partition ? partition->number : 0, step->workers, step->is_shared, step->history};
	if (partition != NULL)
	{
		meter_take(&step->meter, &partition->counters);
		partition_end(partition, &(Outcome) {STRIDE_STARTED});
	}
	return count + 1;
}

void
step_park_if_asked(StepRun *step)
{
	ParkedStep	steps[MAX_PARKED_STEPS];
	int			count;

	if (my_slot->asked_to_park_at == 0 || stop_is_due(step->job))
		return;
	if ((step->has_session_state = has_session_state(step)))
	{
		slot_begin_idle(false);
		return;
	}
	bookkeeping_begin();
	count = note_steps(step, steps);
	bookkeeping_commit(COMMIT_ASYNC);
	slot_park(steps, count, step->job->execution->deadline);
}

const ParkedStep *
take_parked_steps(void)
{
	is_returning_to_step = slot_has_parked(my_slot);
	return is_returning_to_step ? my_slot->parked_in : NULL;
}
