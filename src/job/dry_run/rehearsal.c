/*
 * rehearsal.c
 *		Running the start of one step, to see what the whole would do.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/values.h"
#include "chunk/pacer.h"
#include "chunk/skipping.h"
#include "chunk/step.h"
#include "exec/fast_paths.h"
#include "job/dry_run/rehearsal.h"
#include "pg_stride.h"
#include "query/script.h"
#include "query/tree.h"
#include "step/partitioner.h"

#define SAMPLE_ROWS 5

typedef struct ChunkTrial
{
	Rehearsal  *rehearsal;
	StepRun    *step;
	Pipeline   *pipeline;
	int			size;

	/* Of the last chunk run. */
	Skipping		skipping;
	Expense		expense;
} ChunkTrial;

static Expense
expense_since(Expense start)
{
	return (Expense) {(double) GetCurrentTimestamp() / USECS_PER_SEC - start.seconds,
		(double) pgWalUsage.wal_bytes - start.wal_bytes};
}

static Expense
expense_so_far(void)
{
	return expense_since((Expense) {0});
}

static void
add_plan(Rehearsal *rehearsal, const char *heading, Statement *statement)
{
	List	  **names = &rehearsal->index_names;

	rehearsal->plans.inserts_in_bulk |= would_insert_in_bulk(statement);

	/* Named now, since the rollback may take an index with it. */
	explain_statement(&rehearsal->plans, heading, statement);
	for (int i = list_length(*names); i < list_length(rehearsal->plans.indexes); i++)
		*names = lappend(*names, value_to_text(ObjectIdGetDatum(list_nth_oid(rehearsal->plans.indexes, i)),
											   REGCLASSOID));
}

/* A RowCallback. */
static bool
add_sample_row(TupleTableSlot *row, void *arg)
{
	Rehearsal  *rehearsal = arg;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(rehearsal));

	if (list_length(rehearsal->sample) < SAMPLE_ROWS)
		rehearsal->sample = lappend(rehearsal->sample, slot_to_object(row));
	MemoryContextSwitchTo(caller);
	return list_length(rehearsal->sample) < SAMPLE_ROWS;
}

static uint64
write_nothing(Writer *writer, ItemList *items)
{
	return (uint64) items->count;
}

static void
disarm_file_writers(Rehearsal *rehearsal, Writer *root)
{
	static const WriterMethods disarmed = {.kind = "disarmed", .write = write_nothing};

	foreach_ptr(Writer, writer, writer_and_parts(root))
	{
		if (writer->methods->checkpoint == NULL)
			continue;
		writer->methods = &disarmed;
		rehearsal->note = "No file was written.";
	}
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
	Expense		start = expense_so_far();

	trial->skipping = (Skipping) {trial->step, pipeline, palloc0(sizeof(SkipHistory)), chunk};
	trial->step->added = (Counters) {0};
	chunk->mark_ties = policy_drops_items(&trial->step->definition->faults);
	trial->skipping.end = pipeline_read(pipeline, chunk, true);
	run_with_skipping(&trial->skipping);
	if (trial->skipping.failure != NULL)
		ReThrowError(trial->skipping.failure->error);
	trial->expense = expense_since(start);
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
	ItemErrors		item_errors = {.suspect = -1, .may_reject = is_data_error, .context = CurrentMemoryContext};
	ItemList	items = {pipeline->reader->desc, NULL, 0, &item_errors};

	pipeline->reader->methods->read(pipeline->reader, chunk);
	items.items = palloc(chunk->count * sizeof(ChunkItem));
	for (int i = 0; i < chunk->count; i++)
		if (chunk->items[i].values != NULL)
			items.items[items.count++] = chunk->items[i];
	if (pipeline->writer->methods->preview != NULL)
	{
		pipeline->writer->methods->preview(pipeline->writer, &items, add_sample_row, trial->rehearsal);
		return;
	}
	if (pipeline->processor != NULL)
		items = processor_run(pipeline->processor, &items);
	for (int i = 0; i < Min(items.count, SAMPLE_ROWS); i++)
		trial->rehearsal->sample = lappend(trial->rehearsal->sample,
										   row_to_object(items.desc, items.items[i].values, items.items[i].isnull));
}

static void
add_pipeline_plans(Rehearsal *rehearsal, const Pipeline *pipeline)
{
	foreach_ptr(Statement, statement, pipeline->reader->statements)
		add_plan(rehearsal, pipeline->dml ? "keys" : "reader", statement);
	if (pipeline->processor != NULL)
		add_plan(rehearsal, "processor", pipeline->processor->statement);
	foreach_ptr(Writer, writer, writer_and_parts(pipeline->writer))
	{
		foreach_ptr(Statement, statement, writer->statements)
			add_plan(rehearsal, pipeline->dml ? "statement" : "writer", statement);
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
	step->params = partitioner_bindings(step->definition, step->job->params);
	if (partitions != NIL)
		bindings_set_from_object(step->params, linitial(partitions));
	return list_length(partitions);
}

static void
project(ChunkTrial *trial, Expense opening, int partitions)
{
	Rehearsal  *rehearsal = trial->rehearsal;
	const Skipping *skipping = &trial->skipping;
	double		rate = trial->step->definition->pacing.max_rows_per_second;
	double		total = trial->pipeline->reader->total;
	double		chunks = 1;

	rehearsal->counts = trial->step->added;
	if (!skipping->chunk->is_last || skipping->settled < skipping->chunk->count)
	{
		if (total < 0 || skipping->settled == 0)
			return;
		chunks = Max(total / skipping->settled, 1);
	}
	rehearsal->scale = partitions * chunks;
	rehearsal->projected = (Expense) {partitions * (opening.seconds + chunks * trial->expense.seconds),
		partitions * (opening.wal_bytes + chunks * trial->expense.wal_bytes)};
	if (rate > 0)
		rehearsal->projected.seconds = Max(rehearsal->projected.seconds, rehearsal->scale * skipping->settled / rate);
}

/* A small chunk, undone, warms plans and caches, and shows what size the step would settle on. */
static ErrorData *
run_measured_chunk(ChunkTrial *trial)
{
	const bool	undo = true;
	int			fixed_size = trial->step->definition->pacing.chunk_size;
	ErrorData  *error;

	trial->size = fixed_size > 0 ? Min(fixed_size, FIRST_CHUNK_ITEMS) : FIRST_CHUNK_ITEMS;
	if ((error = try_and_undo_if(run_chunk, trial, &undo)) != NULL)
		return error;
	trial->size = fixed_size > 0 ? fixed_size :
		(int) Max(Min(trial->size * TARGET_CHUNK_MS / Max(1000 * trial->expense.seconds, 0.001), MAX_CHUNK_ITEMS), 1);

	/* A sample ends at a bad row, and needs privileges that the step itself does not. */
	error = try_and_undo_if(take_sample, trial, &undo);
	if (error != NULL && error_is_interruption(error->sqlerrcode))
		return error;
	return try_in_subtransaction(run_chunk, trial);
}

void
rehearse_chunk(Rehearsal *rehearsal, StepRun *step)
{
	ChunkTrial	trial = {rehearsal, step};
	int			partitions = enter_first_partition(step);
	ItemEnvironment environment = step_environment(step);
	Expense		opening;
	Reader	   *reader;
	ErrorData  *error;

	if (partitions == 0)
	{
		rehearsal->note = "The partitioner returned no rows.";
		rehearsal->scale = 0;
		return;
	}
	trial.pipeline = pipeline_open(step->definition, pipeline_kind_of(step), &environment);
	disarm_file_writers(rehearsal, trial.pipeline->writer);
	reader = trial.pipeline->reader;
	opening = expense_so_far();
	reader->methods->seek(reader, linitial(reader->methods->divide(reader, 1)), NULL);
	opening = expense_since(opening);

	/* The plans come last, when their parameters have values. */
	error = run_measured_chunk(&trial);
	if (error == NULL || !error_is_interruption(error->sqlerrcode))
		add_pipeline_plans(rehearsal, trial.pipeline);
	if (error != NULL)
		ReThrowError(error);
	project(&trial, opening, partitions);
}

void
rehearse_tasklet(Rehearsal *rehearsal, StepRun *step)
{
	Jsonb	   *options = step->definition->options;
	Script	   *script = script_create(json_text(options, "sql"), step->params, NULL, 0);
	ScriptResult result = {0};
	Expense		start = expense_so_far();

	for (int i = 0; i < list_length(script->trees); i++)
	{
		if (is_dml_or_query(list_nth_node(RawStmt, script->trees, i)->stmt))
			add_plan(rehearsal, psprintf("statement %d", i + 1), script_statement(script, i));
		script_run_statement(script, i, NULL, &result);
	}
	rehearsal->projected = expense_since(start);
	rehearsal->counts = step->added;
	rehearsal->counts.n[COUNT_AFFECTED] += (int64) result.rows_changed;
	if (json_bool(options, "repeat", false) && result.has_more)
		rehearsal->note = "Only its first round was run.";
	else
		rehearsal->scale = 1;
}

void
rehearse_decider(Rehearsal *rehearsal, StepRun *step)
{
	Statement  *query = value_query_create(json_text(step->definition->options, "sql"), "decider",
										   step->params, InvalidOid);
	Expense		start = expense_so_far();

	add_plan(rehearsal, "decider", query);
	statement_run(query, add_sample_row, rehearsal);
	rehearsal->projected = expense_since(start);
	rehearsal->scale = 1;
}
