/*
 * step.c
 *		Steps that run in chunks.
 */
#include "postgres.h"

#include "base/json.h"
#include "chunk/loop.h"
#include "chunk/opening.h"
#include "chunk/sharing.h"
#include "file/file_writer.h"
#include "job/dry_run/projection.h"
#include "repository/replays.h"
#include "step/check.h"
#include "step/kinds/kinds.h"
#include "step/partitioner.h"
#include "writer/kinds.h"

static void
check_pipeline(void *arg)
{
	StepCheck  *check = arg;
	ItemEnvironment environment = check_environment(check);
	Pipeline   *pipeline = pipeline_open(check->step, step_type_of(check->step)->splits_statement, &environment);

	if (pipeline == NULL)
	{
		check_syntax_within(check, check->step->options);
		check->earlier_code = true;
		return;
	}
	if (check->step->partitioner != NULL)
		check_partitions_differ(check->step, check->params, pipeline);
	if (check->step->workers > 1 && check->step->partitioner == NULL && !pipeline_can_divide(pipeline))
		ereport(NOTICE,
				(errmsg("step \"%s\" will use one worker", check->step->name),
				 errdetail("A step cannot be divided if it has group_by, writes a file, updates or deletes rows "
						   "of a foreign table, or must keep its rows in one order."),
				 errhint("Give it a partitioner.")));
	else if (check->step->workers > 1 && !pipeline_allows_workers(pipeline, check->step))
		ereport(NOTICE,
				(errmsg("step \"%s\" will use one worker", check->step->name),
				 errdetail("Its writer has an ON CONFLICT clause, so the order of the items may decide the result."),
				 errhint("Use a table writer, and give the reader a key that is part of the unique index.")));
	check->earlier_code |= environment.footprint->calls_unknown_code;
}

static void
chunk_check(StepCheck *check)
{
	if (!check_attempt(check, check_pipeline, check))
		check_syntax_within(check, check->step->options);
}

static List *
chunk_plan(StepRun *step)
{
	List	   *partitions = NIL;

	forget_plan(step);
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

	foreach_ptr(Jsonb, bounds, plan_pipeline(step))
		partitions = lappend(partitions, partition_create(NULL, bounds));
	return partitions;
}

static Status
chunk_run(StepRun *step)
{
	Pipeline   *pipeline;
	Status		status;

	check_partitioner_unchanged(step);
	do
	{
		if ((pipeline = pipeline_for_partition(step)) == NULL)
			return STRIDE_STOPPED;
		status = chunk_loop_run(step, pipeline);
	} while (status == STRIDE_STARTED);
	return status;
}

const StepType chunk_step_type = {
	.kind = "chunk",
	.check = chunk_check,
	.plan = chunk_plan,
	.run = chunk_run,
	.abandon = chunk_loop_abandon,
	.rehearse = rehearse_chunk,
	.plans_from_data = true,
	.has_items = true,
};

const StepType dml_step_type = {
	.kind = "dml",
	.check = chunk_check,
	.plan = chunk_plan,
	.run = chunk_run,
	.rehearse = rehearse_chunk,
	.plans_from_data = true,
	.has_items = true,
	.splits_statement = true,
};
