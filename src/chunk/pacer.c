/*
 * pacer.c
 *		How large a step's chunks are, and how long one may take.
 */
#include "postgres.h"

#include "base/fixed_work.h"
#include "base/json.h"
#include "chunk/pacer.h"
#include "pg_stride.h"
#include "shmem/slots.h"
#include "step/lock_wait.h"
#include "step/transaction.h"
#include "step/watchdog.h"

/* A chunk may take this many times what even the smallest would. */
#define FIXED_COST_MULTIPLE 3

/* Leaving the CPU's cache is worth it for a chunk that syncs a file, or has another high fixed cost. */
#define LARGE_CHUNK_BYTES	((Size) 16 * 1024 * 1024)
#define HIGH_FIXED_COST_MS	20

/* Writing a total takes as long as reading some tens of items, and is to be a small part of a chunk. */
#define ITEMS_PER_TOTAL		200

/* A chunk is given up at this many times its target, which by default is before deadlock_timeout. */
#define OVERRUN_MULTIPLE	3.75

/* A first chunk also fills caches, and its size is a guess, so it has longer. */
#define FIRST_OVERRUN_MULTIPLE 10

/* A chunk with locks on another server grows only to this part of the tolerable wait. */
#define REMOTE_SHARE		0.5

Pacer *
step_pacer(StepRun *step)
{
	Pacer	   *pacer = step->pacer;

	if (pacer != NULL)
		return pacer;
	pacer = MemoryContextAlloc(step->context, sizeof(Pacer));
	*pacer = (Pacer) {step, .bytes = ADAPTIVE_CHUNK_BYTES, .is_guess = true};
	pacer->target_ms = json_milliseconds(step->definition->options, "chunk_time", 0);
	if (pacer->target_ms == 0)
		pacer->target_ms = TARGET_CHUNK_MS * tolerable_wait_ms() / 1000;
	tuning_load(&pacer->tuning, step);
	pacer->size = pacer_is_adaptive(pacer) ? FIRST_CHUNK_ITEMS : pacer->tuning.pacing.chunk_size;
	pacer->throttle = throttle_create(step, &pacer->tuning);
	step->pacer = pacer;
	return pacer;
}

bool
pacer_retune(Pacer *pacer)
{
	int			old_size = pacer->tuning.pacing.chunk_size;

	if (!tuning_is_outdated(&pacer->tuning))
		return false;
	tuning_load(&pacer->tuning, pacer->step);
	if (pacer->tuning.pacing.chunk_size != old_size && !pacer_is_adaptive(pacer))
		pacer->size = pacer->tuning.pacing.chunk_size;
	return true;
}

bool
pacer_is_adaptive(const Pacer *pacer)
{
	return pacer->tuning.pacing.chunk_size == 0;
}

Chunk *
pacer_make_chunk(Pacer *pacer, bool syncs_files)
{
	int			size = pacer->size;
	Size		adaptive_bytes = syncs_files ? LARGE_CHUNK_BYTES : pacer->bytes;

	if (pacer_is_adaptive(pacer))
	{
		double		allowed = throttle_items_within(pacer->throttle, pacer->target_ms);

		size = (int) Max(Min(size, allowed), 1);
	}
	my_slot->chunk_size = size;
	return chunk_create(size, pacer_is_adaptive(pacer) ? adaptive_bytes : FIXED_CHUNK_BYTES);
}

void
pacer_limit_time(const Pacer *pacer)
{
	Jsonb	   *options = pacer->step->definition->options;
	double		limit_ms = OVERRUN_MULTIPLE * (double) pacer->target_ms;

	/* With complete_when the size decides nothing, and external effects would be repeated. */
	if (!pacer_is_adaptive(pacer) || pacer->size == 1 || json_has_key(options, "complete_when") ||
		step_declares_effects(pacer->step->definition))
		return;

	/* A short chunk_time is no reason to throw work away. */
	limit_ms = Max(limit_ms, OVERRUN_MULTIPLE * TARGET_CHUNK_MS * tolerable_wait_ms() / 1000);
	limit_ms = Max(limit_ms, Max(2 * pacer->aim_ms, 1.5 * pacer->least_ms));
	if (pacer->is_guess)
		limit_ms *= FIRST_OVERRUN_MULTIPLE / OVERRUN_MULTIPLE;
	watchdog_limit_time((int64) limit_ms);
}

/*
 * A statement that scans another table for each chunk is no quicker with fewer
 * items, and would be shrunk to one.  Two chunks of unlike size tell that cost.
 * Fixed work that only some chunks do is timed apart, and is not in elapsed_ms.
 */
static double
choose_aim_ms(Pacer *pacer, int items, double elapsed_ms)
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
	return Max((double) pacer->target_ms, FIXED_COST_MULTIPLE * (pacer->fixed_ms + fixed_work_ms()));
}

void
pacer_allow_more_bytes(Pacer *pacer, const Chunk *chunk)
{
	if (chunk->bytes >= pacer->bytes)
		pacer->bytes = Min(2 * pacer->bytes, LARGE_CHUNK_BYTES);
}

static double
adapted_size(Pacer *pacer, const Chunk *chunk, int committed, double elapsed_ms)
{
	int64		timeout_ms = step_timeout_ms(pacer->step);
	bool		was_least = pacer->least_ms > 0;
	double		fixed_ms;
	double		size;

	/* An aim near the timeout would have chunks grow into it and be cancelled, over and over. */
	pacer->aim_ms = choose_aim_ms(pacer, committed, elapsed_ms);
	if (timeout_ms > 0)
		pacer->aim_ms = Min(pacer->aim_ms, (double) timeout_ms / 2);
	pacer->least_ms = elapsed_ms > pacer->aim_ms && (chunk->max_items <= 2 || committed > chunk->max_items) ?
		elapsed_ms : 0;

	/* A short last chunk is mostly fixed cost, and says little. */
	if (chunk->is_last && committed == chunk->count && elapsed_ms < (double) pacer->target_ms)
		return pacer->size;
	fixed_ms = pacer->fixed_ms + fixed_work_ms();
	if (fixed_ms > HIGH_FIXED_COST_MS && FIXED_COST_MULTIPLE * fixed_ms > elapsed_ms)
		pacer_allow_more_bytes(pacer, chunk);

	/* If one item is too slow, a chunk of two is tried once, to see whether the cost is fixed. */
	size = committed * pacer->aim_ms / Max(elapsed_ms, 0.001);
	if (committed == 1 && pacer->least_ms > 0 && !was_least)
		size = 2;
	return Min(size, 2.0 * Min(pacer->size, committed));
}

void
pacer_note_commit(Pacer *pacer, const Chunk *chunk, int committed, bool was_cut_short, double elapsed_ms)
{
	double		size = 2.0 * pacer->size;

	if (!pacer_is_adaptive(pacer))
		size = Min(size, pacer->tuning.pacing.chunk_size);
	else if (committed > 0)
		size = adapted_size(pacer, chunk, committed, Max(elapsed_ms - fixed_work_ms(), 0));

	/* Such a chunk is given up even if nobody waits, so it must not grow into that. */
	if (step_holds_remote_locks(pacer->step) && step_may_yield(pacer->step))
		size = Min(size, Max(pacer->size, committed * REMOTE_SHARE * tolerable_wait_ms() / Max(elapsed_ms, 0.001)));

	/* What is read and not committed is read again. */
	if (was_cut_short)
		size = Min(size, 2.0 * committed);

	pacer->locked_within = Max(pacer->locked_within - (was_cut_short ? committed : chunk->max_items), 0);
	if (pacer->locked_within > 0)
		size = Min(size, pacer->locked_within / 2.0);
	pacer->size = (int) Max(Min(size, MAX_CHUNK_ITEMS), 1);
	pacer->is_guess = false;
}

void
pacer_note_totals(Pacer *pacer, const Chunk *chunk, int64 totals)
{
	if (2 * totals <= chunk->count && totals * ITEMS_PER_TOTAL > chunk->count)
		pacer_allow_more_bytes(pacer, chunk);
}

static int
failed_size(const Pacer *pacer, int failed_items)
{
	return failed_items > 0 ? Min(failed_items, pacer->size) : pacer->size;
}

bool
pacer_shrink(Pacer *pacer, int failed_items)
{
	int			size = failed_size(pacer, failed_items);

	pacer->size = Max(size / 4, 1);
	pacer->is_guess = false;
	return size > 1;
}

bool
pacer_narrow(Pacer *pacer, int failed_items)
{
	pacer->locked_within = failed_size(pacer, failed_items);
	pacer->size = Max(pacer->locked_within / 2, 1);
	return pacer->locked_within > 1;
}
