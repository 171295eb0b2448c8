/*
 * parking.c
 *		Leaving an idle job without a worker for a while; see runtime/parking.c.
 *
 * The worker notes the steps that it is in and exits, with their partitions
 * still claimed.  A later process goes back into the same steps.  The job must
 * not be able to tell, so the worker tells the launcher what ties it to its
 * process, and never parks if that holds anything that the job's SQL may rely on.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/guc.h"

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

static void
check_session_state(StepRun *step)
{
	MemoryContext caller;

	bookkeeping_begin();
	caller = MemoryContextSwitchTo(CurTransactionContext);
	step->has_session_state =
		STORE("SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema() "
			  "UNION ALL SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = $1 "
			  "UNION ALL SELECT FROM pg_cursors WHERE is_holdable "
			  "UNION ALL SELECT FROM pg_prepared_statements", ARG_INT(my_slot->pid))->count > 0 ||
		hash_session_settings() != step->settings_hash;
	step->has_checked_session = true;
	MemoryContextSwitchTo(caller);
	bookkeeping_commit(COMMIT_ASYNC);
}

static ProcessTie
find_tie(const StepRun *step)
{
	/* Declared effects may go through a connection that the job has opened. */
	bool		is_wary = step->reader_needs_process || step_declares_effects(step->definition);
	int			depth = 0;

	if (step->has_session_state)
		return TIE_SESSION_STATE;
	if (!step->can_park || stop_is_due(step->job))
		return TIE_STATEMENT;
	for (; step != NULL; step = step->outer)
	{
		if (++depth > MAX_PARKED_STEPS)
			return TIE_STATEMENT;
		is_wary |= !step->job->definition->restartable;
	}

	/* A process that has done no work since the job was parked has nothing more to lose. */
	return is_wary && my_slot->parked_us == 0 ? TIE_PRECAUTION : TIE_NONE;
}

/*
 * The launcher must know of session state before it starts the same job again,
 * and must not fail a job for state that has gone.  Other steps are spared the
 * look at each wait, and have one before they park.
 */
void
step_begin_idle(StepRun *step)
{
	if (my_slot->idle_since == 0 && (!step->has_checked_session || step->has_session_state))
		check_session_state(step);
	slot_begin_idle(find_tie(step));
}

void
step_offer_rollback(const StepRun *step)
{
	ProcessTie	tie = find_tie(step);

	my_slot->tie_if_blocked = step_declares_effects(step->definition) ? TIE_STATEMENT : Max(tie, TIE_TRANSACTION);
}

/* Stores the times and counts that no checkpoint has.  Returns the number of steps noted. */
static int
note_steps(StepRun *step, ParkedStep *steps)
{
	int			count = step->outer != NULL ? note_steps(step->outer, steps) : 0;
	Partition  *partition = step->partition;

	steps[count] = (ParkedStep) {step->id, partition ? partition->number : 0, step->workers, step->is_shared, step->history,
	step->tries};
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
	check_session_state(step);
	if (find_tie(step) > my_slot->tie_to_break)
	{
		step_begin_idle(step);
		return;
	}
	bookkeeping_begin();
	count = note_steps(step, steps);
	bookkeeping_commit(COMMIT_ASYNC);
	slot_park(steps, count, step->job->execution->deadline);
}

ErrorData *
eviction_error(void)
{
	bool		has_state = my_slot->evicted_for == TIE_SESSION_STATE;

	if (my_slot->evicted_for == TIE_NONE)
		return NULL;
	return error_create(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
						"idle job cannot keep the last background worker from other jobs",
						has_state ?
						"It could not go on in another process, since it had a temporary table, an advisory lock, "
						"a prepared statement, a held cursor or a changed setting." :
						"It could not go on in another process, since it was waiting in the middle of work "
						"that cannot be repeated unasked.",
						has_state ?
						"Use ordinary tables, max_concurrent and the step's settings instead, or raise "
						"max_worker_processes.  Then restart the job." :
						"Restart the job when fewer jobs are idle, or raise max_worker_processes and stride.max_workers.");
}

const ParkedStep *
take_parked_steps(void)
{
	is_returning_to_step = slot_has_parked(my_slot);
	return is_returning_to_step ? my_slot->parked_in : NULL;
}
