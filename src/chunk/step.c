/*
 * step.c
 *		Steps that run in chunks.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/json.h"
#include "base/values.h"
#include "chunk/completion.h"
#include "chunk/loop.h"
#include "chunk/sharing.h"
#include "chunk/step.h"
#include "effects/tables.h"
#include "file/file_writer.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "repository/replays.h"
#include "step/check.h"
#include "step/partitioner.h"
#include "step/retry.h"
#include "step/transaction.h"
#include "writer/kinds.h"

/*
 * Key ranges could part a group, and a file has one end to write at.  A join
 * of items with a foreign table locks rows of other ranges too, and no server
 * sees a deadlock that spans two of them.
 */
static bool
can_divide(const Pipeline *pipeline)
{
	return !completion_has_groups(pipeline->completion) && !writer_has_position(pipeline->writer) &&
		(pipeline->items_are_keys || !changes_foreign_rows(pipeline->writes.queries));
}

/* A function may learn its partition from stride.param(), or need none, as a queue's reader does. */
static bool
source_calls_user_function(const StepDefinition *step, Bindings *params)
{
	Jsonb	   *reader = json_child(step->options, "reader");
	const char *sql = json_text(reader ? reader : step->options, "sql");

	if (sql == NULL)
		return false;
	if (reader_calls_routine(reader))
		return true;
	return calls_user_function(statement_queries(statement_create((Node *) parse_statement(sql, "reader"),
																  sql, params, 0)));
}

static void
check_partitions_differ(const StepDefinition *step, Bindings *params, const Pipeline *pipeline)
{
	if (!bindings_are_used(params) && !pipeline->writes.is_opaque && !source_calls_user_function(step, params))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("no column of the partitioner is used"),
				 errdetail("Each partition would do all the rows again.  The columns are %s.",
						   column_names(params->own_columns)),
				 errhint("Select a partition's rows with a condition on params.name, "
						 "or use \"workers\" alone to divide the step by its key.")));
}

static void
check_pipeline(void *arg)
{
	StepCheck  *check = arg;
	ItemEnvironment environment = check_environment(check);
	Pipeline   *pipeline = pipeline_open(check->step, &environment);

	if (pipeline == NULL)
	{
		check_syntax_within(check, check->step->options);
		check->earlier_code = true;
		return;
	}
	if (check->step->partitioner != NULL)
		check_partitions_differ(check->step, check->params, pipeline);
	if (check->step->workers > 1 && check->step->partitioner == NULL && !can_divide(pipeline))
		ereport(NOTICE,
				(errmsg("step \"%s\" will use one worker", check->step->name),
				 errdetail("A step cannot be divided by key if it has group_by, writes a file, "
						   "or updates or deletes rows of a foreign table."),
				 errhint("Give it a partitioner.")));
	check->earlier_code |= pipeline->writes.is_opaque;
}

static void
chunk_check(StepCheck *check)
{
	if (!check_attempt(check, check_pipeline, check))
		check_syntax_within(check, check->step->options);
}

/* In a context of its own, so that a failure to open leaves nothing behind. */
static Pipeline *
open_pipeline(StepRun *step, MemoryContext parent)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride pipeline",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ItemEnvironment *environment = palloc(sizeof(ItemEnvironment));
	Pipeline   *pipeline;

	*environment = step_environment(step);
	pipeline = pipeline_open(step->definition, environment);
	MemoryContextSwitchTo(caller);
	foreach_ptr(Writer, writer, writer_and_parts(pipeline->writer))
	{
		foreach_ptr(Statement, statement, writer->statements)
			foresee_writes(statement);
	}
	step->needs_one_worker = !pipeline_allows_workers(pipeline, step->definition);
	step->can_divide = !step->needs_one_worker && can_divide(pipeline);
	note_used_tables(step);
	MemoryContextSetParent(context, parent);
	return pipeline;
}

static List *
chunk_plan(StepRun *step)
{
	List	   *partitions = NIL;
	Pipeline   *pipeline;

	if (step_is_replay(step))
		return replay_partitions(step->job->execution->instance_id, step->definition->name, &step->total);

	/* A partitioner's partitions get their bounds as each starts. */
	if (step->definition->partitioner != NULL)
	{
		List	   *rows = partitioner_run(step->definition, step->job->params);

		check_distinct_paths(writer_paths(json_child(step->definition->options, "writer")),
							 partitioner_bindings(step->definition, step->job->params), rows);
		foreach_ptr(Jsonb, values, rows)
			partitions = lappend(partitions, partition_create(values, NULL));
		return partitions;
	}

	pipeline = open_pipeline(step, step->context);
	foreach_ptr(Jsonb, bounds, pipeline->reader->methods->divide(pipeline->reader,
																 step->can_divide ? step->definition->workers : 1))
		partitions = lappend(partitions, partition_create(NULL, bounds));
	step->total = pipeline->reader->total;
	step->state = pipeline;
	return partitions;
}

static void
open_for_ranges(void *arg)
{
	StepRun    *step = arg;
	Pipeline   *pipeline;

	step_transaction_begin(step, false);
	pipeline = open_pipeline(step, step->context);
	step_transaction_commit(step);
	step->state = pipeline;
}

/* The statements have the partition's values as parameters, so they are its own. */
static void
open_for_partition(void *arg)
{
	StepRun    *step = arg;
	Partition  *partition = step->partition;
	Jsonb	   *bounds = partition->bounds;
	Pipeline   *pipeline;

	step_transaction_begin(step, false);
	step->params = partitioner_bindings(step->definition, step->job->params);
	step->listeners = NULL;
	bindings_set_from_object(step->params, partition->params);
	pipeline = open_pipeline(step, CurrentMemoryContext);
	if (bounds == NULL)
	{
		bounds = linitial(pipeline->reader->methods->divide(pipeline->reader, 1));
		partition_set_bounds(partition, bounds);

		/*
		 * define_job cannot check a step whose tables do not exist yet.  Here
		 * we cannot if a listener, not yet prepared, may be what uses the columns.
		 */
		if (!step_is_replay(step) && step->definition->listeners[EVENT_BEFORE_CHUNK] == NIL)
			check_partitions_differ(step->definition, step->params, pipeline);
	}
	step_transaction_commit(step);
	partition->bounds = bounds;
	step->state = pipeline;
}

static Status
chunk_run(StepRun *step)
{
	bool		has_partitioner = step->definition->partitioner != NULL;

	if (has_partitioner != (step->partition->params != NULL))
		report_unfit_checkpoint(has_partitioner ? "The step was begun without a partitioner." :
								"The step was begun with a partitioner.");
	if ((has_partitioner || step->state == NULL) &&
		!run_with_retry(step, has_partitioner ? open_for_partition : open_for_ranges, step))
		return STRIDE_STOPPED;
	return chunk_loop_run(step, step->state);
}

const StepType chunk_step_type = {
	.kind = "chunk",
	.check = chunk_check,
	.plan = chunk_plan,
	.run = chunk_run,
	.abandon = chunk_loop_abandon,
};

const StepType dml_step_type = {
	.kind = "dml",
	.check = chunk_check,
	.plan = chunk_plan,
	.run = chunk_run,
};
