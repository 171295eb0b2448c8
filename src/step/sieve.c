/*
 * sieve.c
 *		Writing the good items of a chunk, and pinning errors on the bad ones.
 *
 * The chunk is taken in windows, each in a subtransaction; the first window is
 * the whole chunk.  Where they can, the processor and the writers reject a bad
 * item and go on, and nothing is undone.  Otherwise the window fails and is
 * narrowed: to the item that was in hand if that is known, else by halves.
 * Once errors have been met, windows start at a size that suits their rate.
 *
 * The sieve may settle only the first part of a chunk, which the caller then
 * commits.  That is how it keeps within the backend's cache of subtransaction
 * ids, within chunk_time, and within the skip limit.
 */
#include "postgres.h"

#include <math.h>

#include "commands/trigger.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "definition/error_set.h"
#include "pg_stride.h"
#include "repository/skips.h"
#include "step/retry.h"
#include "step/sieve.h"

/* Leaves a few for the error path, and for the user's own code. */
#define MAX_SUBTRANSACTIONS (PGPROC_MAX_CACHED_SUBXIDS - 16)

/* One run of the pipeline over the items in [from, to) that have no verdict. */
typedef struct Attempt
{
	Sieve	   *sieve;
	int			from;
	int			to;
	bool		is_trial;		/* undo it even if it succeeds */
	bool		undo;
	Counters	counts;
} Attempt;

bool
policy_drops_items(const FaultPolicy *policy)
{
	return policy->skip != NIL || policy->no_rollback != NIL;
}

static const FaultPolicy *
policy_of(const Sieve *sieve)
{
	return &sieve->step->definition->faults;
}

static bool
is_exempt(const FaultPolicy *policy, int sqlerrcode)
{
	return error_set_contains(policy->no_rollback, sqlerrcode);
}

static bool
is_droppable(const FaultPolicy *policy, int sqlerrcode)
{
	return !error_is_interruption(sqlerrcode) &&
		(is_exempt(policy, sqlerrcode) || error_set_contains(policy->skip, sqlerrcode));
}

/* Only a data error leaves an executor fit to go on.  Retry comes before skip. */
static bool
may_reject_in_place(int sqlerrcode, const void *policy)
{
	int			category = ERRCODE_TO_CATEGORY(sqlerrcode);

	return (category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
			category == ERRCODE_PLPGSQL_ERROR) &&
		is_droppable(policy, sqlerrcode) && !error_is_retryable(policy, sqlerrcode);
}

/* Moves a place in the chunk to one where it may be cut: on, or else back. */
static int
cut_at_or_after(const Sieve *sieve, int place)
{
	while (place < sieve->end && sieve->chunk->items[place].tied)
		place++;
	return Min(place, sieve->end);
}

static int
cut_at_or_before(const Sieve *sieve, int place)
{
	while (place > 0 && sieve->chunk->items[place].tied)
		place--;
	return place;
}

static int
group_start(const Sieve *sieve, int ordinal)
{
	while (ordinal > 0 && sieve->chunk->items[ordinal].grouped)
		ordinal--;
	return ordinal;
}

static int
group_end(const Sieve *sieve, int ordinal)
{
	do
		ordinal++;
	while (ordinal < sieve->chunk->count && sieve->chunk->items[ordinal].grouped);
	return ordinal;
}

/* It falls on the item's whole group. */
static void
pass_verdict(Sieve *sieve, Rejection *rejection)
{
	int			end = group_end(sieve, rejection->ordinal);

	if (sieve->verdicts == NULL)
		sieve->verdicts = palloc0(sieve->chunk->count * sizeof(Rejection *));
	for (int i = group_start(sieve, rejection->ordinal); i < end; i++)
		if (sieve->verdicts[i] == NULL)
			sieve->verdicts[i] = rejection;
}

static bool
counts_against_limit(const Sieve *sieve, int ordinal)
{
	return sieve->verdicts[ordinal] != NULL &&
		(sieve->diagnosing || !is_exempt(policy_of(sieve), sieve->verdicts[ordinal]->error->sqlerrcode));
}

/* If the verdicts up to "to" exceed the skip limit, ends the chunk before the one too many. */
static bool
enforce_skip_limit(Sieve *sieve, int to)
{
	int64		skips = counters_counted_skips(&sieve->step->added);

	for (int i = sieve->settled; sieve->verdicts != NULL && i < to; i++)
	{
		if (!counts_against_limit(sieve, i))
			continue;
		if (sieve->skips_allowed < 0)
			sieve->skips_allowed = sieve->diagnosing ? 0 :
				Max(policy_of(sieve)->skip_limit - skips_used(sieve->step->id), 0);
		if (++skips > sieve->skips_allowed)
		{
			sieve->failure = sieve->verdicts[i];
			sieve->end = cut_at_or_before(sieve, i);
			return true;
		}
	}
	return false;
}

/* The counts of a window whose good items have been written. */
static void
settle(Sieve *sieve, const Attempt *attempt)
{
	Counters   *added = &sieve->step->added;

	counters_add(added, &attempt->counts);
	added->n[COUNT_READ] += attempt->to - attempt->from;
	for (int i = attempt->from; sieve->verdicts != NULL && i < attempt->to; i++)
	{
		Phase		phase;

		if (sieve->verdicts[i] == NULL)
			continue;
		phase = skip_phase(&sieve->chunk->items[i], sieve->verdicts[i]);
		added->n[COUNT_READ_SKIP + phase]++;
		added->n[COUNT_READ] -= phase == PHASE_READ;
		added->n[COUNT_EXEMPT_SKIP] += !counts_against_limit(sieve, i);
	}
	sieve->settled = attempt->to;
	sieve->memory->since_failure += attempt->to - attempt->from;
}

static void
run_pipeline(Attempt *attempt)
{
	Sieve	   *sieve = attempt->sieve;
	ItemList	items = {sieve->pipeline->reader->desc, sieve->chunk->items + attempt->from,
	attempt->to - attempt->from, &sieve->blame};

	if (sieve->verdicts != NULL)
	{
		items.items = palloc(items.count * sizeof(ChunkItem));
		items.count = 0;
		for (int i = attempt->from; i < attempt->to; i++)
			if (sieve->verdicts[i] == NULL)
				items.items[items.count++] = sieve->chunk->items[i];
	}
	sieve->blame.suspect = -1;
	sieve->blame.rejections = NIL;
	sieve->blame.rejection_undoes = !pipeline_rejects_cleanly(sieve->pipeline);
	sieve->blame.duplicates_met = sieve->memory->duplicates_met;
	if (policy_drops_items(policy_of(sieve)) && !sieve->diagnosing)
		sieve->blame.may_reject = may_reject_in_place;
	if (items.count > 0 || attempt->from == attempt->to)
		pipeline_run(sieve->pipeline, &items, &sieve->phase, &attempt->counts);
	sieve->blame.suspect = -1;
}

/* A deferred violation must come now, not at the commit, where no item could be blamed. */
void
check_deferred_constraints(void)
{
	AfterTriggerSetState(&(ConstraintsSetStmt) {T_ConstraintsSetStmt, NIL, false});
	AfterTriggerSetState(&(ConstraintsSetStmt) {T_ConstraintsSetStmt, NIL, true});
}

static void
run_attempt(void *arg)
{
	Attempt    *attempt = arg;
	Sieve	   *sieve = attempt->sieve;

	run_pipeline(attempt);
	attempt->undo = blame_will_undo(&sieve->blame);
	if (!attempt->undo)
		check_deferred_constraints();

	/* Only now: an error after them would have made them uncertain. */
	foreach_ptr(Rejection, rejection, sieve->blame.rejections)
		pass_verdict(sieve, rejection);
	attempt->undo |= attempt->is_trial || enforce_skip_limit(sieve, attempt->to);
}

static ErrorData *
try_attempt(Attempt *attempt)
{
	Sieve	   *sieve = attempt->sieve;
	Counters	before = sieve->step->added;
	ErrorData  *error = try_and_undo_if(run_attempt, attempt, &attempt->undo);

	sieve->subtransactions++;
	attempt->undo |= error != NULL;
	writer_settle(sieve->pipeline->writer, !attempt->undo);
	if (attempt->undo)
		sieve->step->added = before;
	return error;
}

static ErrorData *
try_and_undo(Sieve *sieve, int from, int to)
{
	return try_attempt(&(Attempt) {sieve, from, to, .is_trial = true});
}

static void
note_failure(SieveMemory *memory, int64 gap)
{
	memory->usual_gap = memory->failures++ < 2 ? (double) gap : 0.8 * memory->usual_gap + 0.2 * (double) gap;
	memory->since_failure = 0;
}

/*
 * A window costs a fixed overhead, and a failure wastes about a window of
 * work, so the best size goes with the root of the gap between failures.
 */
static int
fresh_window(const SieveMemory *memory)
{
	double		window = 3 * sqrt(memory->usual_gap);

	if (memory->failures < 2)
		return MAX_CHUNK_ITEMS;
	if ((double) memory->since_failure > 4 * memory->usual_gap)
		window = Max(window, (double) memory->since_failure / 2);
	return (int) Max(Min(window, Min(MAX_CHUNK_ITEMS, Max(memory->usual_gap, (double) memory->since_failure))), 1);
}

/* Raises the error unless it is one that an item can be dropped for. */
static void
require_droppable(Sieve *sieve, ErrorData *error)
{
	const FaultPolicy *policy = policy_of(sieve);
	int			code = error->sqlerrcode;
	Phase		phase = sieve->phase;
	int			suspect = sieve->blame.suspect;

	if (sieve->diagnosing ? error_is_interruption(code) :
		!is_droppable(policy, code) || retry_is_due(policy, code, sieve->retries))
		ReThrowError(error);
	if (pipeline_is_disproved(sieve->pipeline, error))
		ReThrowError(error);

	/* What fails with no items at all would have every item skipped. */
	if (!sieve->errors_have_items)
	{
		ErrorData  *without_items = try_and_undo(sieve, 0, 0);

		if (without_items != NULL)
			ReThrowError(without_items);
	}
	sieve->errors_have_items = true;
	sieve->phase = phase;
	sieve->blame.suspect = suspect;
	sieve->memory->duplicates_met += code == ERRCODE_UNIQUE_VIOLATION;
}

/*
 * Finds the first group that fails among items that must commit together.
 * Every trial is undone, so that these can be any number.  Returns NULL if a
 * trial rejected an item, which may be the one whose error we were tracing.
 */
static Rejection *
blame_tied_items(Sieve *sieve, int from, int to, ErrorData *error)
{
	Rejection  *rejection = palloc(sizeof(Rejection));
	int			good = from;
	int			middle;

	*rejection = (Rejection) {sieve->blame.suspect, sieve->phase, error};
	while (group_end(sieve, good) < to)
	{
		middle = Max(group_start(sieve, good + (to - good) / 2), group_end(sieve, good));
		error = try_and_undo(sieve, from, middle);
		if (error == NULL && sieve->blame.rejections != NIL)
			return NULL;
		if (error == NULL)
			good = middle;
		else
		{
			require_droppable(sieve, error);
			*rejection = (Rejection) {sieve->blame.suspect, sieve->phase, error};
			to = middle;
		}
	}
	if (rejection->ordinal < good || rejection->ordinal >= to)
		rejection->ordinal = good;
	return rejection;
}

/* For a window that failed and cannot be narrowed. */
static void
judge(Sieve *sieve, int from, int to, ErrorData *error)
{
	Rejection  *rejection;

	/* The retries so far may have been another item's; it gets its own as the head of a chunk. */
	if (from > 0 && !sieve->diagnosing && retry_is_due(policy_of(sieve), error->sqlerrcode, 0))
	{
		sieve->end = from;
		sieve->failure = NULL;
		return;
	}
	if ((rejection = blame_tied_items(sieve, from, to, error)) != NULL)
		pass_verdict(sieve, rejection);
	note_failure(sieve->memory, sieve->memory->since_failure + 1);
}

/* How many items can be taken without overrunning the deadline by much. */
static int
window_in_time(const Sieve *sieve)
{
	double		left_ms = (double) (sieve->deadline - GetCurrentTimestamp()) / 1000;

	if (sieve->deadline == 0)
		return MAX_CHUNK_ITEMS;
	if (sieve->memory->ms_per_item == 0)
		return 1;
	return (int) Max(Min(left_ms / 2 / sieve->memory->ms_per_item, MAX_CHUNK_ITEMS), 1);
}

static bool
must_commit(const Sieve *sieve)
{
	return sieve->settled > 0 && !sieve->diagnosing &&
		(sieve->subtransactions >= MAX_SUBTRANSACTIONS ||
		 (sieve->deadline != 0 && GetCurrentTimestamp() >= sieve->deadline));
}

/* Runs one window; without a subtransaction if no item could be dropped. */
static ErrorData *
take_window(Sieve *sieve, int to)
{
	Attempt		attempt = {sieve, sieve->settled, to};
	TimestampTz started = sieve->deadline ? GetCurrentTimestamp() : 0;
	ErrorData  *error = NULL;

	if (sieve->diagnosing || policy_drops_items(policy_of(sieve)))
		error = try_attempt(&attempt);
	else
	{
		run_pipeline(&attempt);
		writer_settle(sieve->pipeline->writer, true);
	}
	if (!attempt.undo)
		settle(sieve, &attempt);
	if (!attempt.undo && sieve->deadline != 0)
		sieve->memory->ms_per_item = Max((double) (GetCurrentTimestamp() - started), 1) / 1000 /
			(attempt.to - attempt.from);
	return error;
}

static void
judge_unreadable_items(Sieve *sieve)
{
	foreach_ptr(Rejection, rejection, sieve->chunk->rejections)
	{
		if (rejection->ordinal >= sieve->end)
			break;
		if (!sieve->diagnosing && !is_droppable(policy_of(sieve), rejection->error->sqlerrcode))
		{
			sieve->blame.suspect = rejection->ordinal;
			ReThrowError(rejection->error);
		}
		pass_verdict(sieve, rejection);
	}
}

/* Where the next window ends, if an item before "failed_end" fails: at the suspect, or halfway. */
static int
narrowed_end(const Sieve *sieve, int failed_end, int suspect)
{
	int			from = sieve->settled;
	int			aim = suspect >= from ? cut_at_or_before(sieve, suspect) : from + (failed_end - from) / 2;
	int			to = cut_at_or_after(sieve, Max(aim, from + 1));

	/* A run of ties may stretch a half to the whole. */
	return to < failed_end ? to : cut_at_or_after(sieve, from + 1);
}

void
sieve_run(Sieve *sieve)
{
	int			failed_end = 0; /* an item before this place is known to fail */
	int			suspect = -1;

	sieve->skips_allowed = -1;
	sieve->blame = (Blame) {.suspect = -1, .policy = policy_of(sieve), .context = CurrentMemoryContext};
	for (int i = 0; sieve->pipeline->items_are_keys && sieve->chunk->mark_ties && i < sieve->end; i++)
		sieve->chunk->items[i].grouped = sieve->chunk->items[i].tied;
	judge_unreadable_items(sieve);

	while (sieve->settled < sieve->end && !must_commit(sieve))
	{
		int			from = sieve->settled;
		int			to = failed_end > from ? narrowed_end(sieve, failed_end, suspect) :
			cut_at_or_after(sieve, from + Min(fresh_window(sieve->memory), window_in_time(sieve)));
		bool		takes_shortcut = sieve->pipeline->shortcut != NULL;
		ErrorData  *error;

		if (enforce_skip_limit(sieve, to) || (error = take_window(sieve, to)) == NULL)
			continue;

		require_droppable(sieve, error);
		if (takes_shortcut && sieve->pipeline->shortcut == NULL)
			continue;
		if (cut_at_or_after(sieve, from + 1) == to)
		{
			judge(sieve, from, to, error);
			failed_end = 0;
			suspect = -1;
		}
		else
		{
			/* A guess that proved wrong once is not followed again. */
			suspect = failed_end > from ? -1 : sieve->blame.suspect;
			failed_end = to;
		}
	}
	if (sieve->settled < sieve->end)
		sieve->failure = NULL;
}
