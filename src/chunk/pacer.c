/*
 * pacer.c
 *		How large a step's chunks are, and when the next may start.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/role.h"
#include "base/transaction.h"
#include "chunk/pacer.h"
#include "chunk/replica_lag.h"
#include "definition/parameters.h"
#include "definition/parse.h"
#include "query/script.h"
#include "repository/jobs.h"
#include "shmem/slots.h"
#include "step/retry.h"
#include "step/transaction.h"

/* A chunk may take this many times what even the smallest would. */
#define FIXED_COST_MULTIPLE 3

/* Leaving the CPU's cache is worth it for a chunk that syncs a file, or has another high fixed cost. */
#define LARGE_CHUNK_BYTES	((Size) 16 * 1024 * 1024)
#define HIGH_FIXED_COST_MS	20

#define POLL_MS 250

struct Pacer
{
	StepRun    *step;
	Pacing		pacing;			/* the definition's, as tuned */
	uint32		tunings_seen;
	int64		target_ms;
	int			size;			/* of the next chunk, before the caps */
	Size		bytes;			/* at which an adaptive chunk ends */

	/* What a chunk takes whatever its size, and the last chunk that showed it. */
	double		fixed_ms;
	int			probe_items;
	double		probe_ms;

	/* Items committed at a time, and not yet paid for at the maximum rate. */
	double		owed_items;
	TimestampTz owed_since;

	ReplicaLag	lag;
	int64		pause_execution_id; /* the one that was given pause_while */
	JobRun		outer_job;		/* its job, if that is not the step's */
	Statement  *pause_query;
	bool		is_paused;
};

/* A job is also tuned by the tuning of the job whose step runs it. */
static Jsonb *
find_tuning(Pacer *pacer, int64 execution_id)
{
	Execution  *execution = execution_id != 0 ? execution_find(execution_id) : NULL;
	Jsonb	   *inherited;

	if (execution == NULL)
		return NULL;
	inherited = find_tuning(pacer, execution->parent_id);
	if (json_has_key(execution->tuning, "pause_while"))
		pacer->pause_execution_id = execution->id;
	return json_merge(inherited, execution->tuning);
}

static void
load_tuning(Pacer *pacer)
{
	int			old_size = pacer->pacing.chunk_size;
	MemoryContext caller;
	Jsonb	   *tuning;

	pacer->tunings_seen = my_slot->tunings;
	bookkeeping_begin();
	pacer->pause_execution_id = pacer->step->job->execution->id;
	tuning = find_tuning(pacer, pacer->step->job->execution->id);
	caller = MemoryContextSwitchTo(pacer->step->context);
	pacer->pacing = pacer->step->definition->pacing;
	pacing_parse(&pacer->pacing, tuning);
	if (pacer->pacing.chunk_size != old_size && pacer->pacing.chunk_size > 0)
		pacer->size = pacer->pacing.chunk_size;
	pacer->pause_query = NULL;
	MemoryContextSwitchTo(caller);
	bookkeeping_commit(COMMIT_ASYNC);
}

Pacer *
step_pacer(StepRun *step)
{
	if (step->pacer == NULL)
	{
		step->pacer = MemoryContextAllocZero(step->context, sizeof(Pacer));
		step->pacer->step = step;
		step->pacer->size = FIRST_CHUNK_ITEMS;
		step->pacer->bytes = ADAPTIVE_CHUNK_BYTES;
		step->pacer->target_ms = json_milliseconds(step->definition->options, "chunk_time", 0);
		if (step->pacer->target_ms == 0)
			step->pacer->target_ms = TARGET_CHUNK_MS;
		load_tuning(step->pacer);
	}
	return step->pacer;
}

/* The workers of a step share its rate equally. */
static double
own_rate(const Pacer *pacer)
{
	return pacer->pacing.max_rows_per_second / (pacer->step->is_shared ? Max(team_size(pacer->step->id), 1) : 1);
}

static double
items_owed_at(const Pacer *pacer, TimestampTz time)
{
	return Max(pacer->owed_items - own_rate(pacer) * (double) (time - pacer->owed_since) / USECS_PER_SEC, 0);
}

static int64
rate_delay_ms(const Pacer *pacer)
{
	if (pacer->pacing.max_rows_per_second == 0)
		return 0;
	return (int64) Min(1000 * items_owed_at(pacer, GetCurrentTimestamp()) / own_rate(pacer), POLL_MS);
}

static void
ask_pause_query(void *arg)
{
	Pacer	   *pacer = arg;
	bool		isnull;

	if (pacer->pause_query == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(pacer->step->context);

		pacer->pause_query = value_query_create(pacer->pacing.pause_while, "pause_while", running_job->params, BOOLOID);
		MemoryContextSwitchTo(caller);
	}
	pacer->is_paused = DatumGetBool(statement_value(pacer->pause_query, &isnull)) && !isnull;
}

/*
 * A condition that an outer job was given means what it would in that job.
 * The job is read from the tables, since a helper has not come through it.
 */
static void
ask_as_outer_job(Pacer *pacer)
{
	MemoryContext caller = MemoryContextSwitchTo(pacer->step->context);
	JobRun	   *job = &pacer->outer_job;
	StepRun		step = *pacer->step;
	RoleScope	scope;

	if (pacer->pause_query == NULL)
	{
		job->execution = execution_find(pacer->pause_execution_id);
		job->definition = definition_parse(job_definition_body(job->execution->definition_id));
	}
	role_scope_begin(&scope, GetUserId(), job->definition->search_path);
	if (pacer->pause_query == NULL)
	{
		job->params = bindings_extend(NULL, PARAMS_QUALIFIER, parameter_columns(job->definition));
		bindings_set_from_object(job->params, job->execution->params);
	}
	MemoryContextSwitchTo(caller);

	/* For stride.param() and the job's context. */
	step.params = job->params;
	run_within(job, &step, ask_pause_query, pacer);
	role_scope_end(&scope);
}

static void
evaluate_pause(void *arg)
{
	Pacer	   *pacer = arg;
	StepRun    *step = pacer->step;
	ErrorContextCallback scope;

	step_transaction_begin(step, false);
	error_scope_begin(&scope, "pause_while");
	if (pacer->is_paused)
		slot_show_wait("pause_while");
	if (pacer->pause_execution_id == step->job->execution->id)
		ask_pause_query(pacer);
	else
		ask_as_outer_job(pacer);
	error_scope_end(&scope);
	step_transaction_commit(step);
}

bool
pacer_wait(Pacer *pacer)
{
	StepRun    *step = pacer->step;

	while (!stop_is_due(step->job))
	{
		int64		delay;

		if (pacer->tunings_seen != my_slot->tunings)
			load_tuning(pacer);
		if ((delay = rate_delay_ms(pacer)) > 0)
			step_sleep(step, delay, "max_rows_per_second");
		else if (pacer->pacing.max_replica_lag_ms > 0 &&
				 replica_lag_exceeds(&pacer->lag, pacer->pacing.max_replica_lag_ms))
			step_sleep(step, POLL_MS / 5, "max_replica_lag");
		else if (pacer->pacing.pause_while != NULL &&
				 (!run_with_retry(step, evaluate_pause, pacer) || pacer->is_paused))
			step_sleep(step, POLL_MS, "pause_while");
		else
			return true;
	}
	return false;
}

bool
pacer_is_adaptive(const Pacer *pacer)
{
	return pacer->pacing.chunk_size == 0;
}

Chunk *
pacer_make_chunk(Pacer *pacer, bool syncs_files)
{
	int			size = pacer->size;
	Size		adaptive_bytes = syncs_files ? LARGE_CHUNK_BYTES : pacer->bytes;

	/* A throttled step goes evenly, not in bursts. */
	if (pacer_is_adaptive(pacer) && pacer->pacing.max_rows_per_second > 0)
		size = (int) Max(Min(size, own_rate(pacer) * (double) pacer->target_ms / 1000), 1);
	my_slot->chunk_size = size;
	return chunk_create(size, pacer_is_adaptive(pacer) ? adaptive_bytes : FIXED_CHUNK_BYTES);
}

/*
 * A statement that scans another table for each chunk is no quicker with fewer
 * items, and would be shrunk to one.  Two chunks of unlike size tell that cost.
 */
static double
aim_ms(Pacer *pacer, int items, double elapsed_ms)
{
	if (items >= 2 * pacer->probe_items || 2 * items <= pacer->probe_items)
	{
		double		ms_per_item = (elapsed_ms - pacer->probe_ms) / (items - pacer->probe_items);

		pacer->fixed_ms = Min(elapsed_ms - items * ms_per_item, pacer->probe_ms);
		pacer->probe_items = items;
		pacer->probe_ms = elapsed_ms;
	}
	pacer->fixed_ms = Min(pacer->fixed_ms, elapsed_ms);
	if (json_has_key(pacer->step->definition->options, "chunk_time"))
		return (double) pacer->target_ms;
	return Max((double) pacer->target_ms, FIXED_COST_MULTIPLE * pacer->fixed_ms);
}

static void
resize(Pacer *pacer, const Chunk *chunk, int committed, bool was_cut_short, double elapsed_ms)
{
	double		size = 2.0 * pacer->size;

	if (!pacer_is_adaptive(pacer))
		size = Min(size, pacer->pacing.chunk_size);
	else if (committed > 0)
	{
		double		aim = aim_ms(pacer, committed, elapsed_ms);
		int64		timeout_ms = step_timeout_ms(pacer->step);

		/* Or it would grow into the timeout again and again. */
		if (timeout_ms > 0)
			aim = Min(aim, (double) timeout_ms / 2);
		size = Min(size, committed * aim / Max(elapsed_ms, 0.001));

		/* A short last chunk is mostly fixed cost, and says little. */
		if (chunk->is_last && committed == chunk->count && elapsed_ms < (double) pacer->target_ms)
			return;
		size = Min(size, 2.0 * committed);
		if (chunk->bytes >= pacer->bytes && pacer->fixed_ms > HIGH_FIXED_COST_MS &&
			FIXED_COST_MULTIPLE * pacer->fixed_ms > elapsed_ms)
			pacer->bytes = Min(2 * pacer->bytes, LARGE_CHUNK_BYTES);
	}

	/* What is read and not committed is read again. */
	if (was_cut_short)
		size = Min(size, 2.0 * committed);
	pacer->size = (int) Max(Min(size, MAX_CHUNK_ITEMS), 1);
}

void
pacer_note_commit(Pacer *pacer, const Chunk *chunk, int committed, bool was_cut_short, double elapsed_ms)
{
	resize(pacer, chunk, committed, was_cut_short, elapsed_ms);
	if (pacer->pacing.max_rows_per_second > 0)
	{
		TimestampTz started = GetCurrentTimestamp() - (int64) (elapsed_ms * 1000);

		/* Less than a millisecond cannot be slept, and stays owed. */
		pacer->owed_items = items_owed_at(pacer, started) + committed;
		pacer->owed_since = started;
	}
}

bool
pacer_shrink(Pacer *pacer, int failed_items)
{
	int			size = failed_items > 0 ? Min(failed_items, pacer->size) : pacer->size;

	pacer->size = Max(size / 4, 1);
	return size > 1;
}
