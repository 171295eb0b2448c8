/*
 * loop.c
 *		Read, process, write, commit, repeat.
 *
 * A chunk's rows, skip records, counters and checkpoint commit together.  When
 * its transaction fails nothing is kept, not even the items: the next try
 * reads them again, as they are then.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/transaction.h"
#include "chunk/loop.h"
#include "chunk/pacer.h"
#include "chunk/protection.h"
#include "chunk/sharing.h"
#include "chunk/skip_log.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "replay/reader.h"
#include "repository/steps.h"
#include "shmem/slots.h"
#include "step/crash_safety.h"
#include "step/listeners.h"
#include "step/lock_wait.h"
#include "step/partitioner.h"
#include "step/retry.h"
#include "step/team.h"
#include "step/transaction.h"
#include "writer/accumulation.h"
#include "writer/kinds.h"

/* How long to leave a reader whose next items are not due yet. */
#define READER_WAIT_MS 5

/* The backoff stops growing here for conflicts that are retried without limit. */
#define MAX_COUNTED_CONFLICTS 4

typedef struct ChunkLoop
{
	StepRun    *step;
	Pipeline   *pipeline;
	Reader	   *reader;
	Pacer	   *pacer;
	int64		chunk_time_ms;	/* 0 for no limit */
	bool		writes_totals;
	SkipHistory skip_history;

	MemoryContext context;
	bool		owns_checkpoint;	/* the partition's is our copy of the last one committed */
	bool		writer_is_ahead;	/* of that, after a rollback */
	bool		has_committed;
	bool		is_done;

	/* The lock that a chunk last yielded for, until that has been waited for. */
	AwaitedLock lock;
	bool		must_await_lock;
	int			yields;			/* since the last commit */

	/* Of the current chunk. */
	Skipping	skipping;
	TimestampTz started;
	int			committed;
	ErrorData  *error;
	ChunkWait	wait;			/* if it was early */
} ChunkLoop;

static Jsonb *
make_checkpoint(Jsonb *reader_position, Jsonb *writer_position, bool only_filtered)
{
	JsonBuilder checkpoint;

	json_begin(&checkpoint);
	json_put_child(&checkpoint, "reader", reader_position);
	json_put_child(&checkpoint, "writer", writer_position);
	if (only_filtered)
		json_put_bool(&checkpoint, ONLY_FILTERED, true);
	return json_finish(&checkpoint);
}

/* A pipeline that is opened again goes on from there. */
static void
keep_checkpoint(ChunkLoop *loop, Jsonb *checkpoint)
{
	Partition  *partition = loop->step->partition;

	if (loop->owns_checkpoint)
		pfree(partition->checkpoint);
	partition->checkpoint = json_copy(checkpoint, loop->context);
	loop->owns_checkpoint = true;
}

/* NULL at the start. */
static Jsonb *
writer_position(const ChunkLoop *loop)
{
	Jsonb	   *checkpoint = loop->step->partition->checkpoint;
	Jsonb	   *position = json_child(checkpoint, "writer");

	return position == NULL && checkpoint != NULL ? json_empty_object() : position;
}

/* The first checkpoint is stored at once, since it may fix where the reader ends. */
static void
seek_to_checkpoint(void *arg)
{
	ChunkLoop  *loop = arg;
	StepRun    *step = loop->step;
	Partition  *partition = step->partition;
	Reader	   *reader = loop->reader;
	double		estimate = reader->total;
	Jsonb	   *checkpoint;
	ListCell   *cell;

	if (!begin_reading(step, loop->pipeline))
		return;
	foreach(cell, reader->locked_tables)
		step->locks_elsewhere |= has_foreign_rows(lfirst_oid(cell));
	reader->methods->seek(reader, partition->bounds, json_child(partition->checkpoint, "reader"));
	writer_seek(loop->pipeline->writer, writer_position(loop));
	if (partition->checkpoint != NULL)
	{
		step_transaction_commit(step);
		return;
	}

	if (reader->total != estimate && !partition->has_context)
		step_set_total(step->id, reader->total);
	checkpoint = make_checkpoint(reader->methods->checkpoint(reader, chunk_create(0, 0), 0),
								 writer_checkpoint(loop->pipeline->writer), true);
	step_save_progress(step, checkpoint, false);
	step_transaction_commit(step);
	reader->methods->advance(reader);
	keep_checkpoint(loop, checkpoint);
}

/* Begins a transaction, and reads a chunk in it.  Returns false if it has rolled back instead. */
static bool
begin_chunk(ChunkLoop *loop, Chunk *chunk, bool diagnosing)
{
	StepRun    *step = loop->step;
	Skipping   *skipping = &loop->skipping;

	*skipping = (Skipping) {step, loop->pipeline, &loop->skip_history, chunk, .retries = step->tries.retries,
	.diagnosing = diagnosing, .item_errors.suspect = -1};
	step_transaction_open(step, chunk_needs_snapshot(loop->pipeline));
	step_yield(step, YIELD_ALWAYS, &loop->lock);
	if (!protect_transaction(step, loop->pipeline))
		return false;

	/* A first read may run the whole query, whatever the chunk's size. */
	if (loop->has_committed && !diagnosing)
		pacer_limit_time(loop->pacer);
	if (loop->chunk_time_ms > 0 && !diagnosing)
		skipping->deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), loop->chunk_time_ms);
	if (loop->writer_is_ahead && writer_has_position(loop->pipeline->writer))
		writer_seek(loop->pipeline->writer, writer_position(loop));
	loop->writer_is_ahead = true;
	notify_step_listeners(step, EVENT_BEFORE_CHUNK, NULL);

	chunk->mark_ties = diagnosing || skipping->deadline != 0 || policy_drops_items(&step->definition->faults);
	meter_switch(&step->meter, ACTIVITY_READ);
	if (step->locks_elsewhere)
		watchdog_assume_waiter();
	skipping->end = pipeline_read(loop->pipeline, chunk, !pacer_is_adaptive(loop->pacer));
	meter_switch(&step->meter, ACTIVITY_WRITE);
	if (chunk->is_early)
	{
		transaction_abort();
		return false;
	}
	if (!loop->has_committed && !diagnosing)
		pacer_limit_time(loop->pacer);
	if (step->writes_elsewhere)
		watchdog_assume_waiter();
	return true;
}

/* Returns false if the chunk must be done again. */
static bool
finish_chunk(ChunkLoop *loop)
{
	StepRun    *step = loop->step;
	Skipping   *skipping = &loop->skipping;
	int64		skips = counters_counted_skips(&step->added);

	if (skips > 0 && !step_claim_skips(step, skips))
		return false;
	step->footprint->activity = TELLING_LISTENERS;
	if (step_is_replay(step))
		replay_reader_record(loop->reader, skipping->chunk, skipping->settled, skipping->verdicts);
	if (skipping->verdicts != NULL)
		log_skips(skipping);
	if (step_listens(step, EVENT_AFTER_CHUNK))
		notify_step_listeners(step, EVENT_AFTER_CHUNK, count_fields(&step->added));
	return chunk_may_commit(step, loop->pipeline, skipping->chunk, skipping->settled) &&
		note_tables_for_commit(step, !loop->has_committed);
}

/*
 * Could the chunk's rows be read again with no effect?  The counts tell of one
 * statement's writes.  What a chunk step's functions do besides writing, such as
 * a NOTIFY, is to happen once for each item; a statement makes no such promise.
 */
static bool
chunk_only_filtered(const ChunkLoop *loop)
{
	const StepRun *step = loop->step;
	int			targets = 0;

	if (step->added.n[COUNT_WRITE] + step->added.n[COUNT_AFFECTED] + counters_skips(&step->added) > 0 ||
		step->has_external_effects || step_is_replay(step) || !OidIsValid(loop->reader->source) ||
		writer_has_position(loop->pipeline->writer) || (loop->pipeline->dml == NULL && step->footprint->calls_unknown_code))
		return false;
	foreach_ptr(TableUse, use, step->footprint->uses)
	{
		if (use->is_target && (use->user == USED_BY_FUNCTION || use->user == USED_BY_READERS_FUNCTION))
			return false;
		targets += use->is_target && use->query != NULL;
	}
	return targets <= 1;
}

static void
commit_chunk(ChunkLoop *loop)
{
	StepRun    *step = loop->step;
	Skipping   *skipping = &loop->skipping;
	Chunk	   *chunk = skipping->chunk;
	Reader	   *reader = loop->reader;
	bool		is_last = chunk->is_last && skipping->settled == chunk->count;
	Jsonb	   *position = writer_checkpoint(loop->pipeline->writer);
	Jsonb	   *checkpoint = make_checkpoint(reader->methods->checkpoint(reader, chunk, skipping->settled), position,
											 json_bool(step->partition->checkpoint, ONLY_FILTERED, false) &&
											 chunk_only_filtered(loop));

	step->added.n[COUNT_COMMIT] = skipping->settled > 0;
	step_save_progress(step, checkpoint, is_last && position == NULL);
	if (is_last && position != NULL)
		step_transaction_commit_durably(step);
	else
		step_transaction_commit(step);

	reader->methods->advance(reader);
	keep_checkpoint(loop, checkpoint);
	loop->writer_is_ahead = false;
	loop->has_committed = true;
	loop->yields = 0;
	step->tries = (Tries) {0};
	loop->is_done = is_last;
}

static void
run_chunk(void *arg)
{
	ChunkLoop  *loop = arg;
	Skipping   *skipping = &loop->skipping;
	int			wanted;

	if (!begin_chunk(loop, pacer_make_chunk(loop->pacer, writer_has_position(loop->pipeline->writer)), false))
		return;
	wanted = skipping->end;
	run_with_skipping(skipping);
	if (!finish_chunk(loop))
	{
		skipping->failure = NULL;
		transaction_abort();
		return;
	}
	if (loop->writes_totals)
		pacer_note_totals(loop->pacer, skipping->chunk, loop->step->added.n[COUNT_AFFECTED]);
	if (loop->pipeline->processor != NULL && processor_wants_larger_chunks(loop->pipeline->processor))
		pacer_allow_more_bytes(loop->pacer, skipping->chunk);
	commit_chunk(loop);
	pacer_note_commit(loop->pacer, skipping->chunk, skipping->settled, skipping->settled < wanted,
					  (double) (GetCurrentTimestamp() - loop->started) / 1000);
	loop->committed = skipping->settled;
	note_chunk_committed(loop->step, loop->pipeline);
}

/* Runs the chunk again only to see which item fails. */
static void
diagnose(void *arg)
{
	ChunkLoop  *loop = arg;
	Chunk	   *failed = loop->skipping.chunk;

	loop->skip_history = (SkipHistory) {0};
	if (!begin_chunk(loop, chunk_create(Max(loop->skipping.end, 1), failed->max_bytes), true))
		return;
	run_with_skipping(&loop->skipping);
	if (loop->skipping.failure != NULL && loop->skipping.failure->error->sqlerrcode == loop->error->sqlerrcode)
	{
		char	   *item = describe_item(loop->reader, loop->skipping.chunk, loop->skipping.failure->ordinal);

		loop->error = loop->skipping.failure->error;
		error_add_context(loop->error, item);
	}
	transaction_abort();
}

/* Values need a transaction to be shown in. */
static void
describe_failed_chunk(void *arg)
{
	ChunkLoop  *loop = arg;
	Chunk	   *chunk = loop->skipping.chunk;
	int			ordinal = loop->skipping.item_errors.suspect;

	step_transaction_begin(loop->step);
	if (ordinal >= 0)
		error_add_context(loop->error, describe_item(loop->reader, chunk, ordinal));
	if (loop->reader->methods->describe != NULL)
		error_add_context(loop->error, psprintf("chunk of %s", loop->reader->methods->describe(loop->reader, chunk)));
	transaction_abort();
}

static bool
can_diagnose(const ChunkLoop *loop, const ErrorData *error)
{
	return loop->skipping.phase != PHASE_READ && !loop->step->has_external_effects &&
		error->sqlerrcode != ERRCODE_STRIDE_BAD_CHECKPOINT &&
		!error_is_interruption(error->sqlerrcode) && !error_is_conflict(error->sqlerrcode);
}

pg_noreturn static void
fail_on_error(ChunkLoop *loop, ErrorData *error)
{
	Skipping	failed = loop->skipping;

	loop->error = error;
	if (can_diagnose(loop, error) && !(failed.end == 1 && failed.item_errors.suspect == 0))
	{
		bool		belongs_to_no_item = try_at_top_level(diagnose, loop) != NULL;

		if (belongs_to_no_item || loop->error != error)
			failed.item_errors.suspect = -1;
		loop->skipping = failed;
	}
	if (failed.chunk->count > 0)
		log_secondary_error(try_at_top_level(describe_failed_chunk, loop));
	ReThrowError(loop->error);
}

/* The items before it have been committed. */
pg_noreturn static void
fail_on_skip_limit(ChunkLoop *loop)
{
	Rejection  *failure = loop->skipping.failure;

	loop->error = failure->error;
	loop->skipping.item_errors.suspect = failure->ordinal;
	note_rollback(loop->step, failure->error);
	log_secondary_error(try_at_top_level(describe_failed_chunk, loop));
	loop->error->message = psprintf("skip limit of %lld exceeded: %s",
									(long long) loop->step->definition->faults.skip_limit,
									loop->error->message);
	if (loop->error->hint == NULL)
		loop->error->hint = "See stride.skipped_items.  Fix the data or raise skip_limit, and restart the job.";
	ReThrowError(loop->error);
}

/* A reader minds the size in bytes itself, and passes it only for items that cannot be parted. */
static bool
was_too_large(const ChunkLoop *loop, const ErrorData *error)
{
	return error_is_timeout(error) ||
		(error->sqlerrcode == ERRCODE_STRIDE_CHUNK_TOO_LARGE && loop->skipping.phase != PHASE_READ);
}

/*
 * A locked row holds up only itself, so the rows before it are done first.  Any
 * other lock is likely to hold up the whole chunk, unless it keeps coming back.
 */
static void
plan_around_lock(ChunkLoop *loop)
{
	LockTagType type = loop->lock.tag.locktag_type;

	if (my_slot->asked_to_park_at != 0)
		loop->must_await_lock = true;
	else if (type == LOCKTAG_TRANSACTION || type == LOCKTAG_TUPLE)
		loop->must_await_lock = !pacer_narrow(loop->pacer, loop->skipping.end);
	else
	{
		loop->must_await_lock = true;
		if (loop->yields++ > 0)
			pacer_shrink(loop->pacer, loop->skipping.end);
	}
}

/* A chunk that the watchdog has ended is not counted as a failure.  Returns false if the job is to stop. */
static bool
recover_from_yield(ChunkLoop *loop, WatchdogVerdict verdict)
{
	if (verdict == GIVEN_UP_FOR_LOCK)
	{
		plan_around_lock(loop);
		return true;
	}

	/* One that ran out of time may have had a waiter too, which the next must not overtake. */
	return give_way_to_waiter(loop->step, !pacer_shrink(loop->pacer, loop->skipping.end) && verdict == GIVEN_UP_FOR_WAITER);
}

/* Returns false if the job is to stop. */
static bool
recover(ChunkLoop *loop, ErrorData *error)
{
	StepRun    *step = loop->step;
	int			items = loop->skipping.end;
	WatchdogVerdict verdict = watchdog_verdict(error, &loop->lock);

	if (verdict != NOT_GIVEN_UP)
		return recover_from_yield(loop, verdict);

	/* With locks there might have been no error, so this counts as neither a rollback nor a retry. */
	if (pipeline_missed_locks(loop->pipeline, error))
	{
		go_back_to_locks(loop->pipeline);
		return true;
	}
	note_rollback(step, error);
	if (was_too_large(loop, error) && pacer_is_adaptive(loop->pacer) && pacer_shrink(loop->pacer, items))
	{
		step->partition->counters.n[COUNT_RETRY]++;
		return true;
	}
	if (lost_to_other_writer(step, loop->pipeline, error) && step->definition->faults.retry_limit == LIMIT_UNSET)
		step->tries.retries = Min(step->tries.retries, MAX_COUNTED_CONFLICTS);
	if (!retry_is_due(&step->definition->faults, error->sqlerrcode, step->tries.retries))
		fail_on_error(loop, error);

	/* A size that the user fixed gives way only to conflicts that persist. */
	if (error_is_conflict(error->sqlerrcode) && (pacer_is_adaptive(loop->pacer) || step->tries.retries >= 2))
		pacer_shrink(loop->pacer, items);
	return wait_to_retry(step, error);
}

static void
finish_writer(void *arg)
{
	ChunkLoop  *loop = arg;

	step_transaction_begin(loop->step);
	writer_finish(loop->pipeline->writer);
	step_save_progress(loop->step, NULL, true);
	step_transaction_commit_durably(loop->step);
}

static int
workers_due(const ChunkLoop *loop)
{
	return loop->step->needs_one_worker ? 1 : loop->pacer->tuning.pacing.workers;
}

/* The partition is done if what remained of it has become new ones. */
static void
share_work(ChunkLoop *loop)
{
	StepRun    *step = loop->step;

	loop->is_done = step->can_hand_back && cut_remainder(step, loop->pipeline, workers_due(loop));
	step_recruit(step, workers_due(loop));
}

/* A new process must not come before the throttles have been paid. */
static void
offer_to_park(const ChunkLoop *loop)
{
	loop->step->can_park = true;
	loop->step->reader_needs_process = loop->reader->needs_its_process;
	my_slot->throttled_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), throttle_delay_ms(loop->pacer->throttle));
	my_slot->throttled_tunings = loop->pacer->tuning.signals_seen;
}

/* Outside a transaction: if the next chunk may not start yet, waits a little and returns true. */
static bool
is_held_back(ChunkLoop *loop)
{
	offer_to_park(loop);
	if (!loop->must_await_lock)
		return throttle_holds_back(loop->pacer->throttle) || step_lacks_slot(loop->step);
	if (await_lock(loop->step, &loop->lock))
	{
		loop->must_await_lock = false;
		loop->lock.mode = NoLock;
	}
	return true;
}

static void
poll_reader(void *arg)
{
	ChunkLoop  *loop = arg;

	loop->wait = (ChunkWait) {0};
	if (!begin_polling(loop->step, loop->pipeline))
		return;
	allow_for_listing();
	loop->wait = loop->reader->methods->poll(loop->reader);
	step_transaction_commit(loop->step);
}

static bool
await_reader(ChunkLoop *loop)
{
	if (loop->reader->methods->poll == NULL)
		return step_sleep(loop->step, READER_WAIT_MS, "older snapshots");
	if (!run_with_retry(loop->step, poll_reader, loop))
		return false;
	slot_show_blocker(loop->wait.pid);
	return step_sleep(loop->step, loop->wait.milliseconds, loop->wait.what);
}

/* Returns false if the job is to stop. */
static bool
try_chunk(ChunkLoop *loop)
{
	ErrorData  *error;

	loop->started = GetCurrentTimestamp();
	loop->committed = 0;
	error = try_at_top_level(run_chunk, loop);
	throttle_charge(loop->pacer->throttle, loop->committed, loop->started);
	if (error != NULL)
		return recover(loop, error);
	if (loop->skipping.failure != NULL)
		fail_on_skip_limit(loop);
	if (loop->skipping.chunk->is_early)
		return await_reader(loop);
	if (loop->pacer->locked_within == 0)
		loop->lock.mode = NoLock;
	return true;
}

/* A job that was parked is likely to be idle still, and finding its place in a file may take long. */
static bool
await_throttles(ChunkLoop *loop)
{
	while (!stop_is_due(loop->step->job))
	{
		pacer_retune(loop->pacer);
		if (!is_held_back(loop))
			return true;
	}
	return false;
}

static Status
run_chunks(ChunkLoop *loop, MemoryContext chunk_context)
{
	StepRun    *step = loop->step;
	bool		is_first = !step->is_shared && step->workers == 0;	/* the leader's first partition */
	bool		was_tuned;

	if (step->was_parked && !await_throttles(loop))
		return STRIDE_STOPPED;
	was_tuned = step->was_parked && step->workers != workers_due(loop);
	if (is_first)
		step_recruit(step, workers_due(loop));
	step->workers = workers_due(loop);
	if (!run_with_retry(step, seek_to_checkpoint, loop))
		return STRIDE_STOPPED;

	/* After a restart or a tuning, the step may have been planned for fewer workers than it has. */
	if (!loop->pipeline->is_outdated &&
		(was_tuned || (is_first && (step->id != step->first_id || step->workers > step->definition->workers))))
		share_work(loop);

	while (!loop->is_done)
	{
		MemoryContextReset(chunk_context);
		if (stop_is_due(step->job))
			return STRIDE_STOPPED;
		if (loop->pipeline->is_outdated)
			return STRIDE_STARTED;
		if (pacer_retune(loop->pacer) && workers_due(loop) != step->workers)
			share_work(loop);
		else if (step_is_asked_to_leave(step))
			return STRIDE_STARTING;
		else if (!is_held_back(loop) && !try_chunk(loop))
			return STRIDE_STOPPED;
	}
	if (writer_has_position(loop->pipeline->writer) && !run_with_retry(step, finish_writer, loop))
		return STRIDE_STOPPED;
	return STRIDE_COMPLETED;
}

Status
chunk_loop_run(StepRun *step, Pipeline *pipeline)
{
	ChunkLoop	loop = {step, pipeline, pipeline->reader, step_pacer(step)};
	MemoryContext chunk_context;
	Status		status;

	step->can_hand_back = step->can_divide && step->partition->params == NULL && !step_is_replay(step);
	loop.context = CurrentMemoryContext;
	loop.chunk_time_ms = json_milliseconds(step->definition->options, "chunk_time", 0);
	foreach_ptr(Statement, statement, writer_statements(pipeline->writer))
		loop.writes_totals |= groups_rows(statement);

	/* Its first block is kept, and is large enough that an adaptive chunk needs no other. */
	chunk_context = AllocSetContextCreate(loop.context, "pg_stride chunk",
										  2 * ADAPTIVE_CHUNK_BYTES, ADAPTIVE_CHUNK_BYTES, 2 * ADAPTIVE_CHUNK_BYTES);
	MemoryContextSwitchTo(chunk_context);
	status = run_chunks(&loop, chunk_context);
	MemoryContextSwitchTo(loop.context);
	MemoryContextDelete(chunk_context);
	return status;
}

void
chunk_loop_abandon(StepRun *step)
{
	Jsonb	   *position = json_child(step->partition->checkpoint, "writer");
	ItemEnvironment environment;

	if (position == NULL)
		return;
	if (step->partition->params != NULL)
		bind_partition_values(step, step->partition->params);
	environment = step_environment(step);
	writer_abandon(json_child(step->definition->options, "writer"), &environment, position);
}
