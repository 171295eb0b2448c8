/*
 * pipeline.c
 *		A step's reader, processor and writer, opened together.
 */
#include "postgres.h"

#include "access/xact.h"

#include "base/json.h"
#include "chunk/completion.h"
#include "chunk/pipeline.h"
#include "dml/dml.h"
#include "query/analysis.h"
#include "query/parse.h"
#include "query/plans.h"
#include "reader/kinds.h"
#include "replay/reader.h"
#include "step/crash_safety.h"
#include "step/run.h"
#include "writer/kinds.h"

/* Rewritten. */
static List *
writers_queries(const Pipeline *pipeline)
{
	List	   *queries = NIL;

	foreach_ptr(Statement, statement, writer_statements(pipeline->writer))
		queries = list_concat(queries, statement_queries(statement));
	return queries;
}

/* Only a plan shows that Citus will carry out a write.  What the planner runs is no part of a chunk. */
static void
declare_writes(const Pipeline *pipeline)
{
	Footprint  *footprint = pipeline->environment->footprint;

	footprint_declare(footprint, writers_queries(pipeline), USED_BY_STATEMENT);
	if (pipeline->environment->checking)
		return;
	footprint->activity = OUTSIDE_CHUNKS;
	foreach_ptr(Statement, statement, writer_statements(pipeline->writer))
		foresee_writes(statement);
	footprint->activity = READING_ITEMS;
}

static void
open_processor(Pipeline *pipeline, const char *text)
{
	ErrorContextCallback scope;

	error_scope_begin(&scope, "processor");
	pipeline->processor = processor_create(parse_query(text, "processor"), text, pipeline->environment->params,
										   pipeline->reader->desc);
	check_distinct_columns(pipeline->processor->desc, "processor");
	pipeline->followed = statement_queries(pipeline->processor->statement);
	footprint_declare(pipeline->environment->footprint, pipeline->followed, USED_BY_STATEMENT);
	error_scope_end(&scope);
}

static void
open_writer(Pipeline *pipeline)
{
	Footprint  *footprint = pipeline->environment->footprint;
	ErrorContextCallback scope;

	error_scope_begin(&scope, "writer");
	pipeline->writer = writer_open(json_child(pipeline->step->options, "writer"), pipeline->environment,
								   pipeline->processor ? pipeline->processor->desc : pipeline->reader->desc);
	declare_writes(pipeline);
	foreach_ptr(Writer, writer, writer_and_parts(pipeline->writer))
		footprint->calls_unknown_code |= writer->is_opaque;
	error_scope_end(&scope);
}

static bool
is_all_sql(Writer *writer)
{
	foreach_ptr(Writer, part, writer_and_parts(writer))
	{
		if (part->is_opaque || (part->statements == NIL && part->parts == NIL))
			return false;
	}
	return true;
}

/* How the reader goes through its rows depends on what the others write. */
static void
open_parts(Pipeline *pipeline, ItemEnvironment *environment)
{
	const StepDefinition *step = pipeline->step;
	const char *processor = json_text(step->options, "processor");
	ErrorContextCallback scope;
	Reader	   *reader;

	error_scope_begin(&scope, "reader");
	reader = pipeline->reader = pipeline->opened_reader = reader_open(json_child(step->options, "reader"), environment);
	error_scope_end(&scope);
	if (reader->desc == NULL)
		return;
	footprint_declare(environment->footprint, reader->queries, USED_BY_READER);
	pipeline->completion = completion_open(step, environment->params, reader->desc);
	if (processor != NULL)
		open_processor(pipeline, processor);
	open_writer(pipeline);

	environment->processor = processor ? linitial(pipeline->followed) : NULL;
	environment->writers = is_all_sql(pipeline->writer) ? writers_queries(pipeline) : NIL;
	environment->needs_order = pipeline->completion != NULL || writer_has_position(pipeline->writer);
	environment->workers = step->partitioner == NULL && pipeline_can_divide(pipeline) ? step->workers : 1;
	error_scope_begin(&scope, "reader");
	if (reader->methods->arrange != NULL)
		pipeline->reader = reader->methods->arrange(reader, environment);
	error_scope_end(&scope);
}

static void
open_statement(Pipeline *pipeline)
{
	pipeline->dml = dml_open(pipeline->step, pipeline->environment);
	pipeline->reader = pipeline->dml->parts.reader;
	pipeline->writer = pipeline->dml->parts.writer;
	pipeline->followed = writers_queries(pipeline);
	declare_writes(pipeline);
}

/* Grows when the footprint shows something that the reader may have to be arranged for. */
static int
count_conflicts(const Pipeline *pipeline)
{
	const Footprint *footprint = pipeline->environment->footprint;
	const Reader *reader = pipeline->reader;

	return footprint_conflicts(footprint, !reader->reads_once) +
		(OidIsValid(reader->source) && footprint_reader_writes(footprint)) +
		((OidIsValid(reader->source) || reader->can_be_outdated) && !assumes_unseen_writes(pipeline->environment) &&
		 footprint_overwrites_unread(footprint, USED_BY_FUNCTION)) +
		((OidIsValid(reader->source) || reader->can_be_outdated) && footprint_remote_overwrites(footprint, reader->locked_tables) != NIL);
}

static void
choose_protection(Pipeline *pipeline)
{
	const ItemEnvironment *environment = pipeline->environment;
	const Reader *reader = pipeline->reader;
	ChunkIsolation *isolation = &pipeline->isolation;

	*isolation = choose_isolation(environment->footprint, reader, pipeline->dml == NULL);
	if (assumes_unseen_writes(environment) && pipeline->dml == NULL &&
		isolation->protection == PROTECT_NOTHING && OidIsValid(reader->source) && !reader->reads_once)
		isolation->protection = PROTECT_BY_SNAPSHOT;

	/* An outdated pipeline is opened again, and may then take the locks that it lacks. */
	if (pipeline->step->isolation != XACT_READ_COMMITTED && !pipeline->is_outdated)
		check_remote_overwrites(environment->footprint, reader, isolation->protection, pipeline->dml == NULL,
								pipeline->dml == NULL && pipeline->opened_reader->loads_data);
	isolation->may_try_snapshot &= !environment->cannot_redo && pipeline->step->isolation == ISOLATION_UNSET &&
		pipeline->step->listeners[EVENT_BEFORE_CHUNK] == NIL && pipeline->step->listeners[EVENT_AFTER_CHUNK] == NIL &&
		pipeline->step->listeners[EVENT_ON_SKIP] == NIL;
	pipeline->reviewed_uses = list_length(environment->footprint->uses);
	pipeline->reviewed_conflicts = count_conflicts(pipeline);
}

Pipeline *
pipeline_open(const StepDefinition *step, bool splits_statement, ItemEnvironment *environment)
{
	Pipeline   *pipeline = palloc0(sizeof(Pipeline));

	pipeline->step = step;
	pipeline->environment = environment;
	environment->cannot_redo = step_declares_effects(step);
	environment->workers = step->workers;
	environment->has_workers = step->workers > 1;
	environment->footprint->activity = READING_ITEMS;
	if (splits_statement)
		open_statement(pipeline);
	else
		open_parts(pipeline, environment);
	if (pipeline->reader->desc == NULL)
		return NULL;
	pipeline->followed = list_concat_copy(pipeline->followed, pipeline->reader->queries);
	if (environment->replay_id != 0)
		pipeline->reader = replay_reader_create(pipeline->reader, environment->replay_id);
	choose_protection(pipeline);

	/* A first chunk with locks shows what the triggers do, and need not be done again. */
	pipeline->locking_chunks = environment->footprint->fires_triggers;
	return pipeline;
}

void
pipeline_review(Pipeline *pipeline)
{
	if (pipeline->dml != NULL)
		pipeline->is_outdated = dml_is_outdated(pipeline->dml);
	else if (pipeline->opened_reader->methods->arrange != NULL || pipeline->opened_reader->reads_once)
		pipeline->is_outdated = pipeline->reviewed_conflicts != count_conflicts(pipeline);
	choose_protection(pipeline);
}

/*
 * Parts could split a group, and a file has one end to write at.  A join of items
 * with a foreign table locks rows of other parts too, and no server sees a
 * deadlock that spans two of them.
 */
bool
pipeline_can_divide(const Pipeline *pipeline)
{
	return !pipeline->reader->is_undivided && !completion_has_groups(pipeline->completion) &&
		!writer_has_position(pipeline->writer) &&
		(pipeline->dml != NULL || !changes_foreign_rows(writers_queries(pipeline)));
}

SelectStmt *
pipeline_select_row_names(const Pipeline *pipeline, const char *sql)
{
	Reader	   *reader = pipeline->opened_reader;

	if (pipeline->dml != NULL)
		return dml_select_row_names(pipeline->dml, sql);
	return reader->methods->select_row_names ? reader->methods->select_row_names(reader, sql) : NULL;
}

Bindings *
pipeline_params(const Pipeline *pipeline)
{
	return pipeline->dml ? pipeline->dml->plan.statement->params : pipeline->environment->params;
}

int
pipeline_read(Pipeline *pipeline, Chunk *chunk, bool size_is_binding)
{
	Footprint  *footprint = pipeline->environment->footprint;
	int			count;

	footprint->activity = READING_ITEMS;
	if (pipeline->completion != NULL)
		count = completion_read(pipeline->completion, pipeline->reader, chunk, size_is_binding);
	else
	{
		pipeline->reader->methods->read(pipeline->reader, chunk);
		count = chunk->count;
	}
	footprint->activity = WRITING_ITEMS;
	for (int i = 0; pipeline->reader->ties_are_groups && chunk->mark_ties && i < count; i++)
		chunk->items[i].grouped = chunk->items[i].tied;
	return count;
}

bool
pipeline_rejects_cleanly(const Pipeline *pipeline)
{
	return pipeline->writer->rejects_cleanly && !completion_has_groups(pipeline->completion) &&
		(pipeline->processor == NULL || !pipeline->processor->has_effects);
}

/* How many items the results were made from. */
static int
count_sources(const ItemList *results)
{
	int			count = results->count > 0;

	for (int i = 1; i < results->count; i++)
		count += results->items[i].ordinal != results->items[i - 1].ordinal;
	return count;
}

static ItemList
without_gone_items(const ItemList *items)
{
	ItemList	kept = {items->desc, palloc(items->count * sizeof(ChunkItem)), 0, items->item_errors};

	for (int i = 0; i < items->count; i++)
		if (!items->items[i].is_gone)
			kept.items[kept.count++] = items->items[i];
	return kept;
}

void
pipeline_run(Pipeline *pipeline, ItemList *read, Phase *phase, Counters *counts)
{
	ItemErrors *item_errors = read->item_errors;
	ItemList	items = pipeline->reader->has_gone_items ? without_gone_items(read) : *read;
	ItemList	results = items;
	int			rejected_early;
	int64		affected;

	counts->n[COUNT_FILTER] += read->count - items.count;
	if (pipeline->processor != NULL)
	{
		int			sources;

		*phase = PHASE_PROCESS;
		results = processor_run(pipeline->processor, &items);
		sources = count_sources(&results);
		counts->n[COUNT_FILTER] += items.count - sources - list_length(item_errors->rejections);

		/* Leaving out one result of an item would leave its others written. */
		if (sources < results.count)
			item_errors->rejection_undoes = true;
	}
	if (rejection_will_undo(item_errors))
		return;

	*phase = PHASE_WRITE;
	item_errors->suspect = -1;
	rejected_early = list_length(item_errors->rejections);
	affected = (int64) pipeline->writer->methods->write(pipeline->writer, &results);
	counts->n[COUNT_AFFECTED] += affected;
	if (pipeline->writer->filters_items)
	{
		counts->n[COUNT_WRITE] += affected;
		counts->n[COUNT_FILTER] += Max(results.count - affected, 0);

		/* A range of keys also takes the rows that were inserted into it after its keys were read. */
		if (affected > results.count && !plan_may_repeat_rows(statement_plan(linitial(pipeline->writer->statements))->planTree))
			counts->n[COUNT_READ] += affected - results.count;
	}
	else
		counts->n[COUNT_WRITE] += results.count - (list_length(item_errors->rejections) - rejected_early);
}
