/*
 * pipeline.c
 *		A step's reader, processor and writer, opened together.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"

#include "base/json.h"
#include "chunk/completion.h"
#include "chunk/pipeline.h"
#include "dml/dml.h"
#include "effects/optimism.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "replay/reader.h"
#include "writer/kinds.h"

static void
open_parts(Pipeline *pipeline, const StepDefinition *step, const ItemEnvironment *environment)
{
	const char *processor = json_text(step->options, "processor");
	TupleDesc	desc;
	ErrorContextCallback scope;

	error_scope_begin(&scope, "reader");
	pipeline->reader = reader_open(json_child(step->options, "reader"), environment);
	desc = pipeline->reader->desc;
	error_scope_end(&scope);
	if (desc == NULL)
		return;

	pipeline->completion = completion_open(step, environment->params, desc);
	if (processor != NULL)
	{
		error_scope_begin(&scope, "processor");
		pipeline->processor = processor_create(parse_query(processor, "processor"), processor,
											   environment->params, desc);
		desc = pipeline->processor->desc;
		check_distinct_columns(desc, "processor");
		error_scope_end(&scope);
	}

	error_scope_begin(&scope, "writer");
	pipeline->writer = writer_open(json_child(step->options, "writer"), environment, desc);
	foreach_ptr(Writer, writer, writer_and_parts(pipeline->writer))
	{
		foreach_ptr(Statement, statement, writer->statements)
			statement_queries(statement);
	}
	error_scope_end(&scope);
}

static List *
tables_looked_up(Processor *processor)
{
	List	   *tables = NIL;
	ListCell   *cell;

	foreach(cell, tables_read(linitial(statement_queries(processor->statement))))
		tables = list_concat(tables, find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL));
	return tables;
}

static void
survey_writes(Pipeline *pipeline)
{
	WriteSet   *writes = &pipeline->writes;

	if (pipeline->processor != NULL)
	{
		writes->is_opaque = pipeline->processor->has_effects;
		writes->lookups = tables_looked_up(pipeline->processor);
	}
	foreach_ptr(Writer, writer, writer_and_parts(pipeline->writer))
	{
		writes->is_opaque |= writer->is_opaque;
		foreach_ptr(Statement, statement, writer->statements)
			writes->queries = list_concat(writes->queries, statement_queries(statement));
	}
	writes->is_opaque |= calls_unknown_code((Node *) writes->queries);
}

Pipeline *
pipeline_open(const StepDefinition *step, const ItemEnvironment *environment)
{
	Pipeline   *pipeline = palloc0(sizeof(Pipeline));

	if (strcmp(step->kind, "dml") == 0)
		dml_open(pipeline, step, environment);
	else
		open_parts(pipeline, step, environment);
	if (pipeline->reader->desc == NULL)
		return NULL;
	if (environment->replay_id != 0)
		pipeline->reader = replay_reader_create(pipeline->reader, environment->replay_id);
	survey_writes(pipeline);
	pipeline->writes.cannot_redo = json_bool(step->options, "external_effects", false);
	pipeline_guard_reader(pipeline);
	if (!environment->checking)
		pipeline->is_optimistic = can_be_optimistic(pipeline, step);
	return pipeline;
}

bool
pipeline_guard_reader(Pipeline *pipeline)
{
	return reader_guard(pipeline->reader, &pipeline->writes);
}

bool
pipeline_rejects_cleanly(const Pipeline *pipeline)
{
	return pipeline->writer->rejects_cleanly && !pipeline->items_are_keys &&
		!completion_has_groups(pipeline->completion) &&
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

void
pipeline_run(Pipeline *pipeline, ItemList *items, Phase *phase, Counters *counts)
{
	ItemErrors	   *item_errors = items->item_errors;
	ItemList	results = *items;
	int			rejected_early;
	int64		affected;

	if (pipeline->processor != NULL)
	{
		int			sources;

		*phase = PHASE_PROCESS;
		results = processor_run(pipeline->processor, items);
		sources = count_sources(&results);
		counts->n[COUNT_FILTER] += items->count - sources - list_length(item_errors->rejections);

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
	if (pipeline->items_are_keys)
	{
		counts->n[COUNT_WRITE] += affected;
		counts->n[COUNT_FILTER] += Max(results.count - affected, 0);
	}
	else
		counts->n[COUNT_WRITE] += results.count - (list_length(item_errors->rejections) - rejected_early);
}
