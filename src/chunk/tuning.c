/*
 * tuning.c
 *		A step's pacing, as stride.tune() has changed it.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/transaction.h"
#include "chunk/tuning.h"
#include "definition/parse.h"
#include "shmem/slots.h"

/* A job is also tuned by the tuning of the job whose step runs it. */
static Jsonb *
find_options(Tuning *tuning, int64 execution_id)
{
	Execution  *execution = execution_id != 0 ? execution_find(execution_id) : NULL;
	Jsonb	   *inherited;

	if (execution == NULL)
		return NULL;
	inherited = find_options(tuning, execution->parent_id);
	if (json_has_key(execution->tuning, "pause_while"))
		tuning->pause_execution_id = execution->id;
	return json_merge(inherited, execution->tuning);
}

void
tuning_load(Tuning *tuning, StepRun *step)
{
	MemoryContext caller;
	Jsonb	   *options;

	*tuning = (Tuning) {step->definition->pacing, step->job->execution->id, my_slot->tunings};
	tuning->pacing.workers = step->definition->workers;
	bookkeeping_begin();
	options = find_options(tuning, step->job->execution->id);
	caller = MemoryContextSwitchTo(step->context);
	pacing_parse(&tuning->pacing, options);
	MemoryContextSwitchTo(caller);
	bookkeeping_commit(COMMIT_ASYNC);
}

bool
tuning_is_outdated(const Tuning *tuning)
{
	return tuning->signals_seen != my_slot->tunings;
}
