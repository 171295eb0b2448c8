/*
 * chunk_rehearsal.c
 *		Running the first chunk of a step, to see what the whole would do.
 *
 * The chunk is run several times: to learn the step's way and speed, to measure
 * it, for a sample, to time it with its pages cached, and to time what a chunk
 * costs whatever its size.  Only the last run is kept, for the later steps to see.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "chunk/pacer.h"
#include "chunk/sharing.h"
#include "chunk/skipping.h"
#include "job/dry_run/projection.h"
#include "pg_stride.h"
#include "rows/list_builder.h"
#include "step/partitioner.h"

#define MAX_MEASURED_ITEMS 50000

/* A chunk of one item takes microseconds, so a single run would mostly show cold caches. */
#define SMALLEST_CHUNK_RUNS 8

typedef struct ChunkTrial
{
	Rehearsal  *rehearsal;
	StepRun    *step;
	int			partitions;
	ItemEnvironment environment;
	ListTally	list;
	Pipeline   *pipeline;
	double		opening_seconds;	/* with the first chunk, which plans the statements */
	int			first_items;	/* in that chunk */
	double		smallest_seconds;	/* of a chunk of one item */
	XLogRecPtr	first_write;
	int			size;

	/* Of the last chunk run. */
	Skipping	skipping;
	double		seconds;

	ChunkMeasure measure;
} ChunkTrial;

static double
seconds_since(TimestampTz start)
{
	return (double) (GetCurrentTimestamp() - start) / USECS_PER_SEC;
}

static uint64
write_nothing(Writer *writer, ItemList *items)
{
	return (uint64) items->count;
}

static void
replace_file_writers(Rehearsal *rehearsal, Writer *root)
{
	static const WriterMethods discarding = {.kind = "discarding", .write = write_nothing};

	foreach_ptr(Writer, writer, writer_and_parts(root))
	{
		if (writer->methods->checkpoint == NULL)
			continue;
		writer->methods = &discarding;
		rehearsal->note = "No file was written.";
	}
}

static void
open_pipeline(ChunkTrial *trial)
{
	StepRun    *step = trial->step;
	Reader	   *reader;

	trial->list = (ListTally) {.wanted_rows = Max(step->definition->pacing.chunk_size, MAX_MEASURED_ITEMS)};
	trial->environment = step_environment(step);
	trial->environment.list_tally = &trial->list;
	trial->pipeline = pipeline_open(step->definition, step->type->splits_statement, &trial->environment);
	replace_file_writers(trial->rehearsal, trial->pipeline->writer);
	reader = trial->pipeline->reader;
	reader->methods->seek(reader, linitial(reader->methods->divide(reader, 1)), NULL);
	if (trial->first_write == InvalidXLogRecPtr)
		trial->first_write = GetXLogInsertRecPtr();
}

static Chunk *
make_chunk(const ChunkTrial *trial)
{
	return chunk_create(trial->size, trial->step->definition->pacing.chunk_size > 0 ?
						FIXED_CHUNK_BYTES : ADAPTIVE_CHUNK_BYTES);
}

static void
run_chunk(void *arg)
{
	ChunkTrial *trial = arg;
	Pipeline   *pipeline = trial->pipeline;
	Chunk	   *chunk = make_chunk(trial);
	TimestampTz start = GetCurrentTimestamp();

	trial->skipping = (Skipping) {trial->step, pipeline, palloc0(sizeof(SkipHistory)), chunk};
	trial->step->added = (Counters) {0};
	chunk->mark_ties = policy_drops_items(&trial->step->definition->faults);
	trial->skipping.end = pipeline_read(pipeline, chunk, true);
	run_with_skipping(&trial->skipping);
	if (trial->skipping.failure != NULL)
		ReThrowError(trial->skipping.failure->error);
	check_deferred_constraints();
	trial->seconds = seconds_since(start);
}

/* The whole step over the last chunk run, or negative if unknown. */
static double
scale_of_chunk(const ChunkTrial *trial)
{
	const Skipping *skipping = &trial->skipping;
	double		total = trial->pipeline->reader->total;

	if (skipping->chunk->is_last && skipping->settled == skipping->chunk->count && !trial->list.is_cut_short)
		return trial->partitions;
	return total < 0 || skipping->settled == 0 ? -1 : trial->partitions * Max(total / skipping->settled, 1);
}

static void
measure_chunk(void *arg)
{
	ChunkTrial *trial = arg;
	WrittenRelations written = written_relations_open(trial->step->footprint);

	run_chunk(trial);
	written_relations_measure(&written, trial->first_write);
	trial->measure = (ChunkMeasure) {
		.items = trial->skipping.settled, .bytes = (double) trial->skipping.chunk->bytes, .scale = scale_of_chunk(trial),
		.seconds = trial->seconds, .warm_seconds = trial->seconds, .written = written
	};
}

/* The least time counts, since other processes, and the dead versions from earlier runs, only add to it. */
static void
repeat_chunk(void *arg)
{
	ChunkTrial *trial = arg;

	run_chunk(trial);
	if (trial->skipping.settled == trial->measure.items)
		trial->measure.warm_seconds = Min(trial->measure.warm_seconds, trial->seconds);
}

static bool
is_data_error(int sqlerrcode, const void *policy)
{
	return ERRCODE_TO_CATEGORY(sqlerrcode) == ERRCODE_DATA_EXCEPTION;
}

/* What the writer is given or, for a statement, the rows that it changes. */
static void
take_sample(void *arg)
{
	ChunkTrial *trial = arg;
	Pipeline   *pipeline = trial->pipeline;
	Chunk	   *chunk = make_chunk(trial);
	ItemErrors	item_errors = {.suspect = -1, .may_reject = is_data_error, .context = CurrentMemoryContext};
	ItemList	items = {pipeline->reader->desc, NULL, 0, &item_errors};

	pipeline->reader->methods->read(pipeline->reader, chunk);
	items.items = palloc(chunk->count * sizeof(ChunkItem));
	for (int i = 0; i < chunk->count; i++)
		if (chunk->items[i].values != NULL)
			items.items[items.count++] = chunk->items[i];
	if (pipeline->writer->methods->preview != NULL)
	{
		pipeline->writer->methods->preview(pipeline->writer, &items, rehearsal_add_row, trial->rehearsal);
		return;
	}
	if (pipeline->processor != NULL)
		items = processor_run(pipeline->processor, &items);
	for (int i = 0; i < Min(items.count, SAMPLE_ROWS); i++)
		trial->rehearsal->sample = lappend(trial->rehearsal->sample, item_to_object(items.desc, &items.items[i]));
}

static void
add_pipeline_plans(Rehearsal *rehearsal, const Pipeline *pipeline)
{
	foreach_ptr(Statement, statement, pipeline->reader->statements)
		rehearsal_add_plan(rehearsal, pipeline->dml ? "keys" : "reader", statement);
	if (pipeline->processor != NULL)
		rehearsal_add_plan(rehearsal, "processor", pipeline->processor->statement);
	foreach_ptr(Writer, writer, writer_and_parts(pipeline->writer))
	{
		foreach_ptr(Statement, statement, writer->statements)
			rehearsal_add_plan(rehearsal, pipeline->dml ? "statement" : "writer", statement);
	}
}

/* Binds the first partition's values, and returns the number of partitions. */
static int
enter_first_partition(StepRun *step)
{
	List	   *partitions;

	if (step->definition->partitioner == NULL)
		return 1;
	partitions = partitioner_run(step->definition, step->job->params);
	bind_partition_values(step, partitions ? linitial(partitions) : NULL);
	return list_length(partitions);
}

/* As a step that has committed nothing, it starts over if its chunk shows that it must go another way. */
static ErrorData *
settle_on_way(ChunkTrial *trial)
{
	int			fixed_size = trial->step->definition->pacing.chunk_size;
	ErrorData  *error;

	trial->size = fixed_size > 0 ? Min(fixed_size, FIRST_CHUNK_ITEMS) : FIRST_CHUNK_ITEMS;
	do
	{
		TimestampTz start = GetCurrentTimestamp();

		open_pipeline(trial);
		if ((error = try_and_undo(run_chunk, trial)) != NULL)
			return error;
		trial->opening_seconds = seconds_since(start);
		trial->first_items = trial->skipping.settled;
		if (pipeline_has_news(trial->pipeline))
			pipeline_review(trial->pipeline);
	} while (trial->pipeline->is_outdated);
	return NULL;
}

static void
time_smallest_chunk(ChunkTrial *trial)
{
	int			size = trial->size;
	TimestampTz start = GetCurrentTimestamp();

	trial->size = 1;
	for (int i = 0; i < SMALLEST_CHUNK_RUNS && 1000 * seconds_since(start) < TARGET_CHUNK_MS; i++)
		if (raise_if_interruption(try_and_undo(run_chunk, trial)) == NULL &&
			(trial->smallest_seconds == 0 || trial->seconds < trial->smallest_seconds))
			trial->smallest_seconds = trial->seconds;
	trial->size = size;
}

/* Growth shows in whole pages, so it is measured on at least the adaptive size, unless only that fails. */
static ErrorData *
run_chunks(ChunkTrial *trial)
{
	int			fixed_size = trial->step->definition->pacing.chunk_size;
	ErrorData  *error = settle_on_way(trial);
	bool		is_measured;

	if (error != NULL)
		return error;
	trial->size = (int) Max(Min(trial->size * TARGET_CHUNK_MS / Max(1000 * trial->seconds, 0.001), MAX_MEASURED_ITEMS), 1);
	trial->size = Max(trial->size, fixed_size);
	error = try_and_undo(measure_chunk, trial);
	if (error != NULL && (fixed_size == 0 || error_is_interruption(error->sqlerrcode)))
		return error;
	is_measured = error == NULL;
	if (is_measured)
		raise_if_interruption(try_and_undo(repeat_chunk, trial));
	if (fixed_size > 0)
		trial->size = fixed_size;

	/* A sample ends at a bad row, and needs privileges that the step itself does not. */
	raise_if_interruption(try_and_undo(take_sample, trial));

	/* After more runs the server would show generic plans, without the values of their parameters. */
	add_pipeline_plans(trial->rehearsal, trial->pipeline);
	if (fixed_size > 0 && fixed_size < trial->measure.items)
		time_smallest_chunk(trial);
	return try_in_subtransaction(is_measured ? repeat_chunk : measure_chunk, trial);
}

static const char *
describe_way(const Pipeline *pipeline)
{
	const char *way = pipeline->reader->way ? pipeline->reader->way : "The items are read in the reader's own order.";

	if (pipeline->isolation.needs_turns)
		return psprintf("%s  Workers would take turns, since each chunk reads what the others write.", way);
	if (!pipeline_allows_workers(pipeline, pipeline->step))
		return psprintf("%s  It would use one worker, since the last item with a key must win.", way);
	return way;
}

/*
 * What the step takes because its chunks are smaller than the measured one.
 * Timing a chunk of their size would not tell: its rows have dead versions from
 * the earlier runs by then, and can take twice as long.
 */
static double
extra_chunk_seconds(const ChunkTrial *trial)
{
	const ChunkMeasure *large = &trial->measure;
	int			size = trial->step->definition->pacing.chunk_size;
	double		item_seconds;

	if (size == 0 || size >= large->items)
		return 0;
	item_seconds = Max(large->warm_seconds - trial->smallest_seconds, 0) / (large->items - 1);
	return Max(trial->smallest_seconds - item_seconds, 0) * large->scale * ((double) large->items / size - 1);
}

static void
project(ChunkTrial *trial)
{
	Rehearsal  *rehearsal = trial->rehearsal;
	double		first_items_seconds = trial->first_items * trial->measure.seconds / Max(trial->measure.items, 1);
	Expense		opening = {trial->partitions * Max(trial->opening_seconds - first_items_seconds, 0),
	trial->partitions * trial->list.bytes};

	rehearsal->counts = trial->step->added;
	rehearsal->scale = trial->measure.scale < 0 ? -1 : scale_of_chunk(trial);
	if (rehearsal->scale < 0)
		return;
	opening.seconds += extra_chunk_seconds(trial);
	rehearsal->projected = project_step(trial->pipeline, &trial->measure, opening);
}

void
rehearse_chunk(Rehearsal *rehearsal, StepRun *step)
{
	ChunkTrial	trial = {rehearsal, step, enter_first_partition(step)};
	ErrorData  *error;

	if (trial.partitions == 0)
	{
		rehearsal->note = "The partitioner returned no rows.";
		rehearsal->scale = 0;
		return;
	}

	/* The plans come last, when their parameters have values. */
	error = run_chunks(&trial);
	rehearsal->way = describe_way(trial.pipeline);
	raise_if_interruption(error);
	if (rehearsal->plans.text == NULL)
		add_pipeline_plans(rehearsal, trial.pipeline);
	if (error != NULL)
		ReThrowError(error);
	project(&trial);
}
