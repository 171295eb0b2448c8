/*
 * skipping.c
 *		Writing the good items of a chunk, and pinning errors on the bad ones.
 *
 * The chunk is taken in windows, each in a subtransaction; the first window is
 * the whole chunk.  Where they can, the processor and the writers reject a bad
 * item and go on, and nothing is undone.  Otherwise the window fails and is
 * narrowed: to the item that was in hand if that is known, else by halves.
 * Once errors have been met, windows start at a size that suits their rate.
 *
 * This may settle only the first part of a chunk, which the caller then
 * commits.  That is how it keeps within the backend's cache of subtransaction
 * ids, within chunk_time, and within the skip limit.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "chunk/skipping.h"
#include "definition/error_set.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "step/retry.h"
#include "step/team.h"

/* Leaves a few for the error path, and for the user's own code. */
#define MAX_SUBTRANSACTIONS (PGPROC_MAX_CACHED_SUBXIDS - 16)

/* One run of the pipeline over the items in [from, to) that have no verdict. */
typedef struct Attempt
{
	Skipping   *skipping;
	int			from;
	int			to;
	bool		is_trial;		/* undo it even if it succeeds */
	int			search_to;		/* before undoing it, look for bad items from "to" up to here */
	bool		undo;
	Counters	counts;
} Attempt;

static void search_tied_items(Skipping *skipping, int from, int to);

bool
policy_drops_items(const FaultPolicy *policy)
{
	return policy->skip != NIL || policy->no_rollback != NIL;
}

static const FaultPolicy *
policy_of(const Skipping *skipping)
{
	return &skipping->step->definition->faults;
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

/* Only after a data error can the executor go on.  An error that may be retried must end the attempt. */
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
cut_at_or_after(const Skipping *skipping, int place)
{
	while (place < skipping->end && skipping->chunk->items[place].tied)
		place++;
	return Min(place, skipping->end);
}

static int
cut_at_or_before(const Skipping *skipping, int place)
{
	while (place > 0 && skipping->chunk->items[place].tied)
		place--;
	return place;
}

static int
group_start(const Skipping *skipping, int ordinal)
{
	while (ordinal > 0 && skipping->chunk->items[ordinal].grouped)
		ordinal--;
	return ordinal;
}

static int
group_end(const Skipping *skipping, int ordinal)
{
	do
		ordinal++;
	while (ordinal < skipping->chunk->count && skipping->chunk->items[ordinal].grouped);
	return ordinal;
}

/* Where to halve items that are more than one group. */
static int
middle_group(const Skipping *skipping, int from, int to)
{
	return Max(group_start(skipping, from + (to - from) / 2), group_end(skipping, from));
}

/* An item is skipped with its whole group, so if it has a verdict, they all have. */
static void
mark_bad(Skipping *skipping, Rejection *rejection)
{
	int			end;

	if (skipping->verdicts == NULL)
	{
		skipping->verdicts = palloc0(skipping->chunk->count * sizeof(Rejection *));
		skipping->unmarked = palloc(skipping->chunk->count * sizeof(ChunkItem));
	}
	if (skipping->verdicts[rejection->ordinal] != NULL)
		return;
	end = group_end(skipping, rejection->ordinal);
	for (int i = group_start(skipping, rejection->ordinal); i < end; i++)
		skipping->verdicts[i] = rejection;
	skipping->bad_groups++;
}

static bool
counts_against_limit(const Skipping *skipping, int ordinal)
{
	return skipping->verdicts[ordinal] != NULL &&
		(skipping->diagnosing || !is_exempt(policy_of(skipping), skipping->verdicts[ordinal]->error->sqlerrcode));
}

/* If the verdicts up to "to" exceed the skip limit, ends the chunk before the one too many. */
static bool
enforce_skip_limit(Skipping *skipping, int to)
{
	int64		skips = counters_counted_skips(&skipping->step->added);

	for (int i = skipping->settled; skipping->verdicts != NULL && i < to; i++)
	{
		if (!counts_against_limit(skipping, i))
			continue;
		if (++skips > skipping->skips_allowed && !skipping->diagnosing)
			skipping->skips_allowed = step_skips_left(skipping->step, skips);
		if (skips > skipping->skips_allowed)
		{
			skipping->failure = skipping->verdicts[i];
			skipping->end = cut_at_or_before(skipping, i);
			return true;
		}
	}
	return false;
}

/* The counts of a window whose good items have been written. */
static void
settle(Skipping *skipping, const Attempt *attempt)
{
	Counters   *added = &skipping->step->added;

	counters_add(added, &attempt->counts);
	added->n[COUNT_READ] += attempt->to - attempt->from;
	for (int i = attempt->from; skipping->verdicts != NULL && i < attempt->to; i++)
	{
		Phase		phase;

		if (skipping->verdicts[i] == NULL)
			continue;
		phase = skip_phase(&skipping->chunk->items[i], skipping->verdicts[i]);
		added->n[COUNT_READ_SKIP + phase]++;
		added->n[COUNT_READ] -= phase == PHASE_READ;
		added->n[COUNT_EXEMPT_SKIP] += !counts_against_limit(skipping, i);
	}
	skipping->settled = attempt->to;
	skipping->history->since_failure += attempt->to - attempt->from;
}

/*
 * Could a statement take locks, notify or do anything else that a rollback
 * undoes?  Rejecting an item in place undoes that for the good items before
 * it, and keeps it for an item that only the writer rejects.
 */
static bool
has_side_effects(const Pipeline *pipeline)
{
	List	   *queries = pipeline->processor ? statement_queries(pipeline->processor->statement) : NIL;

	foreach_ptr(Statement, statement, writer_statements(pipeline->writer))
		queries = list_concat(queries, statement_queries(statement));
	foreach_ptr(Query, query, query_find((Node *) queries, T_Query))
	{
		if (query->rowMarks != NIL)
			return true;
	}
	return contain_volatile_functions_not_nextval((Node *) queries) || may_read_unnamed_tables(queries);
}

static bool
rejection_must_undo(const Skipping *skipping)
{
	SkipHistory *history = skipping->history;

	if (!history->knows_side_effects && policy_drops_items(policy_of(skipping)))
	{
		history->has_side_effects = has_side_effects(skipping->pipeline);
		history->knows_side_effects = true;
	}
	return history->has_side_effects || !pipeline_rejects_cleanly(skipping->pipeline);
}

static void
run_pipeline(Attempt *attempt)
{
	Skipping   *skipping = attempt->skipping;
	ItemList	items = {skipping->pipeline->reader->desc, skipping->chunk->items + attempt->from,
	attempt->to - attempt->from, &skipping->item_errors, skipping->chunk->places};

	if (skipping->verdicts != NULL)
	{
		items.items = skipping->unmarked;
		items.count = 0;
		for (int i = attempt->from; i < attempt->to; i++)
			if (skipping->verdicts[i] == NULL)
				items.items[items.count++] = skipping->chunk->items[i];
	}
	skipping->item_errors.suspect = -1;
	skipping->item_errors.rejections = NIL;
	skipping->item_errors.rejection_undoes = rejection_must_undo(skipping);
	skipping->item_errors.duplicates_met = skipping->history->duplicates_met;
	if (policy_drops_items(policy_of(skipping)) && !skipping->diagnosing)
		skipping->item_errors.may_reject = may_reject_in_place;
	if (items.count > 0 || attempt->from == attempt->to)
		pipeline_run(skipping->pipeline, &items, &skipping->phase, &attempt->counts);
	skipping->item_errors.suspect = -1;
}

static void
set_constraints_immediate(void *arg)
{
	AfterTriggerSetState(&(ConstraintsSetStmt) {T_ConstraintsSetStmt, NIL, false});
}

/* Only a rollback gives each constraint its own mode back after SET CONSTRAINTS ALL. */
static ErrorData *
try_deferred_constraints(void)
{
	return try_and_undo(set_constraints_immediate, NULL);
}

void
check_deferred_constraints(void)
{
	ErrorData  *error = try_deferred_constraints();

	if (error != NULL)
		ReThrowError(error);
}

/*
 * A window must meet its deferred violations before the commit does, where no
 * item could be named as their cause.  AfterTriggerFireDeferred() runs each
 * check only once, but deletes the events that it fires, and a rollback of the
 * window would not bring back those queued before it.  So this fires the
 * earlier ones, of the reader and the listener, and returns false if it cannot.
 */
static bool
fire_earlier_deferred_triggers(void)
{
	if (IsSubTransaction() || try_deferred_constraints() != NULL)
		return false;
	AfterTriggerFireDeferred();
	return true;
}

static void
run_attempt(void *arg)
{
	Attempt    *attempt = arg;
	Skipping   *skipping = attempt->skipping;

	run_pipeline(attempt);
	attempt->undo = rejection_will_undo(&skipping->item_errors);
	if (!attempt->undo && skipping->fires_deferred)
		AfterTriggerFireDeferred();
	else if (!attempt->undo)
		check_deferred_constraints();

	/* Rejections count only if the attempt raises no error, since an item may have been rejected because of the bad one. */
	foreach_ptr(Rejection, rejection, skipping->item_errors.rejections)
		mark_bad(skipping, rejection);
	if (!attempt->undo && attempt->search_to > attempt->to)
		search_tied_items(skipping, attempt->to, attempt->search_to);
	attempt->undo |= attempt->is_trial || enforce_skip_limit(skipping, attempt->to);
}

static ErrorData *
try_attempt(Attempt *attempt)
{
	Skipping   *skipping = attempt->skipping;
	Counters	before = skipping->step->added;
	ErrorData  *error = try_and_undo_if(run_attempt, attempt, &attempt->undo);

	skipping->subtransactions++;
	attempt->undo |= error != NULL;
	writer_settle(skipping->pipeline->writer, !attempt->undo);
	if (attempt->undo)
		skipping->step->added = before;
	return error;
}

static ErrorData *
try_trial(Skipping *skipping, int from, int to)
{
	return try_attempt(&(Attempt) {skipping, from, to, .is_trial = true});
}

static void
note_failure(SkipHistory *history, int64 gap)
{
	history->usual_gap = history->failures++ < 2 ? (double) gap : 0.8 * history->usual_gap + 0.2 * (double) gap;
	history->since_failure = 0;
}

/*
 * A window costs a fixed overhead, and a failure wastes about a window of
 * work, so the best size goes with the root of the gap between failures.
 */
static int
fresh_window(const SkipHistory *history)
{
	double		window = 3 * sqrt(history->usual_gap);

	if (history->failures < 2)
		return MAX_CHUNK_ITEMS;
	if ((double) history->since_failure > 4 * history->usual_gap)
		window = Max(window, (double) history->since_failure / 2);
	return (int) Max(Min(window, Min(MAX_CHUNK_ITEMS, Max(history->usual_gap, (double) history->since_failure))), 1);
}

/* Raises the error unless it is one that an item can be dropped for. */
static void
require_droppable(Skipping *skipping, ErrorData *error)
{
	const FaultPolicy *policy = policy_of(skipping);
	int			code = error->sqlerrcode;
	Phase		phase = skipping->phase;
	int			suspect = skipping->item_errors.suspect;

	if (skipping->diagnosing ? error_is_interruption(code) :
		!is_droppable(policy, code) || retry_is_due(policy, code, skipping->retries))
		ReThrowError(error);
	if (pipeline_missed_locks(skipping->pipeline, error))
		ReThrowError(error);

	/* An error that comes with no items at all is not an item's fault, and would have them all skipped. */
	if (!skipping->errors_have_items)
	{
		ErrorData  *without_items = try_trial(skipping, 0, 0);

		if (without_items != NULL)
			ReThrowError(without_items);
	}
	skipping->errors_have_items = true;
	skipping->phase = phase;
	skipping->item_errors.suspect = suspect;
	skipping->history->duplicates_met += code == ERRCODE_UNIQUE_VIOLATION;
}

/*
 * Marks the group that ends the shortest failing prefix of some items.  It gives
 * up if a trial rejects an item, which may be the one whose error we trace.
 */
static void
mark_first_failing_group(Skipping *skipping, int from, int to, ErrorData *error)
{
	Rejection  *rejection = palloc(sizeof(Rejection));
	int			good = from;

	*rejection = (Rejection) {skipping->item_errors.suspect, skipping->phase, error};
	while (group_end(skipping, good) < to)
	{
		int			middle = middle_group(skipping, good, to);

		error = try_trial(skipping, from, middle);
		if (error == NULL && skipping->item_errors.rejections != NIL)
			return;
		if (error == NULL)
			good = middle;
		else
		{
			require_droppable(skipping, error);
			*rejection = (Rejection) {skipping->item_errors.suspect, skipping->phase, error};
			to = middle;
		}
	}
	if (rejection->ordinal < good || rejection->ordinal >= to)
		rejection->ordinal = good;
	mark_bad(skipping, rejection);
}

/* Once the step is bound to fail, it need not find any more bad items. */
static bool
found_too_many(const Skipping *skipping)
{
	const FaultPolicy *policy = policy_of(skipping);

	return skipping->diagnosing || (policy->no_rollback == NIL && skipping->bad_groups > policy->skip_limit);
}

/*
 * Marks the bad ones among tied items that have failed together.  They must
 * commit together, and keeping windows of them could take any number of
 * subtransaction ids, so every trial is undone.  The good items of the first
 * half stay written while the second is searched, since an item may fail only
 * after another.  That takes n log n work, and an id for each level.
 */
static void
mark_tied_items(Skipping *skipping, int from, int to, ErrorData *error)
{
	int			found_before = skipping->bad_groups;

	if (group_end(skipping, from) < to && !found_too_many(skipping))
	{
		int			middle = middle_group(skipping, from, to);
		ErrorData  *in_second_half;

		search_tied_items(skipping, from, middle);
		in_second_half = found_too_many(skipping) ? NULL :
			try_attempt(&(Attempt) {skipping, from, middle, .is_trial = true, .search_to = to});
		if (in_second_half != NULL)
			require_droppable(skipping, in_second_half);
	}

	/* This is one group, or its items fail only when they are in one statement. */
	if (skipping->bad_groups == found_before)
		mark_first_failing_group(skipping, from, to, error);
}

/* An attempt ends early after some rejections, so it is repeated until it has none. */
static void
search_tied_items(Skipping *skipping, int from, int to)
{
	ErrorData  *error;

	while ((error = try_trial(skipping, from, to)) == NULL)
		if (skipping->item_errors.rejections == NIL)
			return;
	require_droppable(skipping, error);
	mark_tied_items(skipping, from, to, error);
}

/* For a window that failed and cannot be narrowed. */
static void
find_bad_items(Skipping *skipping, int from, int to, ErrorData *error)
{
	/* The retries so far may have been for another item.  End the chunk here, so that this one gets its own. */
	if (from > 0 && !skipping->diagnosing && retry_is_due(policy_of(skipping), error->sqlerrcode, 0))
	{
		skipping->end = from;
		skipping->failure = NULL;
		return;
	}
	mark_tied_items(skipping, from, to, error);
	note_failure(skipping->history, skipping->history->since_failure + 1);
}

/* How many items can be taken without overrunning the deadline by much. */
static int
window_in_time(const Skipping *skipping)
{
	double		left_ms = (double) (skipping->deadline - GetCurrentTimestamp()) / 1000;

	if (skipping->deadline == 0)
		return MAX_CHUNK_ITEMS;
	if (skipping->history->ms_per_item == 0)
		return 1;
	return (int) Max(Min(left_ms / 2 / skipping->history->ms_per_item, MAX_CHUNK_ITEMS), 1);
}

static bool
must_commit(const Skipping *skipping)
{
	return skipping->settled > 0 && !skipping->diagnosing &&
		(Max(skipping->subtransactions, MyProc->subxidStatus.count) >= MAX_SUBTRANSACTIONS ||
		 (skipping->deadline != 0 && GetCurrentTimestamp() >= skipping->deadline));
}

static bool
may_undo_windows(const Skipping *skipping)
{
	return skipping->diagnosing || policy_drops_items(policy_of(skipping));
}

/* Runs one window; without a subtransaction if no item could be dropped. */
static ErrorData *
take_window(Skipping *skipping, int to)
{
	Attempt		attempt = {skipping, skipping->settled, to};
	TimestampTz started = skipping->deadline ? GetCurrentTimestamp() : 0;
	ErrorData  *error = NULL;

	if (may_undo_windows(skipping))
		error = try_attempt(&attempt);
	else
	{
		run_pipeline(&attempt);
		writer_settle(skipping->pipeline->writer, true);
	}
	if (!attempt.undo)
		settle(skipping, &attempt);
	if (!attempt.undo && skipping->deadline != 0)
		skipping->history->ms_per_item = Max((double) (GetCurrentTimestamp() - started), 1) / 1000 /
			(attempt.to - attempt.from);
	return error;
}

static void
mark_unreadable_items(Skipping *skipping)
{
	foreach_ptr(Rejection, rejection, skipping->chunk->rejections)
	{
		if (rejection->ordinal >= skipping->end)
			break;
		if (!skipping->diagnosing && !is_droppable(policy_of(skipping), rejection->error->sqlerrcode))
		{
			skipping->item_errors.suspect = rejection->ordinal;
			ReThrowError(rejection->error);
		}
		mark_bad(skipping, rejection);
	}
}

/* Where the next window ends, if an item before "failed_end" fails: at the suspect, or halfway. */
static int
narrowed_end(const Skipping *skipping, int failed_end, int suspect)
{
	int			from = skipping->settled;
	int			aim = suspect >= from ? cut_at_or_before(skipping, suspect) : from + (failed_end - from) / 2;
	int			to = cut_at_or_after(skipping, Max(aim, from + 1));

	/* Ties may have moved the end back to where it was; then take only the first run of them. */
	return to < failed_end ? to : cut_at_or_after(skipping, from + 1);
}

void
run_with_skipping(Skipping *skipping)
{
	int			failed_end = 0; /* an item before this place is known to fail */
	int			suspect = -1;

	skipping->skips_allowed = 0;
	skipping->item_errors = (ItemErrors) {.suspect = -1, .policy = policy_of(skipping), .context = CurrentMemoryContext};
	mark_unreadable_items(skipping);
	skipping->fires_deferred = may_undo_windows(skipping) && fire_earlier_deferred_triggers();

	while (skipping->settled < skipping->end && !must_commit(skipping))
	{
		int			from = skipping->settled;
		int			to = failed_end > from ? narrowed_end(skipping, failed_end, suspect) :
			cut_at_or_after(skipping, from + Min(fresh_window(skipping->history), window_in_time(skipping)));
		ErrorData  *error;

		if (enforce_skip_limit(skipping, to) || (error = take_window(skipping, to)) == NULL)
			continue;

		require_droppable(skipping, error);
		if (cut_at_or_after(skipping, from + 1) == to)
		{
			find_bad_items(skipping, from, to, error);
			failed_end = 0;
			suspect = -1;
		}
		else
		{
			/* If a narrowed window fails too, the suspect was not the first bad item, so go by halves. */
			suspect = failed_end > from ? -1 : skipping->item_errors.suspect;
			failed_end = to;
		}
	}
	if (skipping->settled < skipping->end)
		skipping->failure = NULL;
}
