/*
 * opening.c
 *		Opening a step's pipeline, at first and whenever it has become outdated.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "base/json.h"
#include "base/transaction.h"
#include "base/values.h"
#include "chunk/opening.h"
#include "chunk/protection.h"
#include "chunk/sharing.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/parse.h"
#include "query/tree.h"
#include "reader/kinds.h"
#include "repository/replays.h"
#include "repository/steps.h"
#include "shmem/slots.h"
#include "step/crash_safety.h"
#include "step/lock_wait.h"
#include "step/partitioner.h"
#include "step/retry.h"
#include "step/transaction.h"
#include "step/type.h"

/* The step's "state". */
typedef struct Opening
{
	StepRun    *step;
	TableWatch *tables;			/* NULL until the first pipeline has been opened */
	Pipeline   *pipeline;
	MemoryContext pipeline_context;
} Opening;

typedef struct SelectionTrial
{
	const Pipeline *pipeline;
	const char *old_sql;
	const char *new_sql;
	bool		has_more_rows;
} SelectionTrial;

static const char *
source_sql(const StepDefinition *step)
{
	Jsonb	   *reader = json_child(step->options, "reader");

	return json_text(reader ? reader : step->options, "sql");
}

/* A function may learn its partition from stride.param(), or need none, as a queue's reader does. */
static bool
source_calls_user_function(const StepDefinition *step, Bindings *params)
{
	const char *sql = source_sql(step);

	if (sql == NULL)
		return false;
	if (reader_calls_routine(json_child(step->options, "reader")))
		return true;
	return calls_user_function(statement_queries(statement_create((Node *) parse_statement(sql, "reader"),
																  sql, params, 0)));
}

void
check_partitions_differ(const StepDefinition *step, Bindings *params, const Pipeline *pipeline)
{
	if (!bindings_are_used(params) && !pipeline->environment->footprint->calls_unknown_code &&
		!source_calls_user_function(step, params))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("no column of the partitioner is used"),
				 errdetail("Each partition would do all the rows again.  The columns are %s.",
						   column_names(params->own_columns)),
				 errhint("Select a partition's rows with a condition on params.name, "
						 "or use \"workers\" alone to divide the step by its key.")));
}

static void
compare_selections(void *arg)
{
	SelectionTrial *trial = arg;
	SelectStmt *added = makeNode(SelectStmt);

	added->op = SETOP_EXCEPT;
	added->larg = pipeline_select_row_names(trial->pipeline, trial->new_sql);
	added->rarg = pipeline_select_row_names(trial->pipeline, trial->old_sql);
	added->limitCount = make_integer(1);
	added->limitOption = LIMIT_OPTION_COUNT;
	if (added->larg != NULL && added->rarg != NULL)
		trial->has_more_rows = statement_run(statement_create((Node *) added, "", pipeline_params(trial->pipeline), 0),
											 NULL, NULL) > 0;
}

/* If the old SQL fails now, that is what the new was written to mend. */
static void
check_selection(const Pipeline *pipeline, const char *old_sql, const char *new_sql)
{
	SelectionTrial trial = {pipeline, old_sql, new_sql};

	raise_if_interruption(try_in_subtransaction(compare_selections, &trial));
	if (trial.has_more_rows)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot go on with the step, since its SQL now selects rows that it did not before"),
				 errdetail("The checkpoint would pass over such rows."),
				 errhint("To go on, put back the old conditions, or call stride.trust_checkpoint() and do those rows "
						 "separately.  To start over, close this instance with stride.abandon_job().")));
}

static int64
digest_stored_query(const Reader *reader)
{
	Query	   *query = copyObject(reader->stored_query);
	const char *text;

	query_forget_aliases(query);
	text = pg_get_querydef(query, false);
	return hash_bytes((const unsigned char *) text, (int) strlen(text));
}

static void
check_stored_values(const Pipeline *pipeline)
{
	Jsonb	   *bounds = pipeline->environment->bounds;

	if (pipeline->reader->stored_query != NULL && pipeline->reader->reads_once && json_has_key(bounds, "computed_by") &&
		json_int(bounds, "computed_by", 0) != digest_stored_query(pipeline->reader))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot go on with the step, since it has stored values that its old SQL computed"),
				 errdetail("The correction would not apply to them."),
				 errhint("To go on with the stored values, call stride.trust_checkpoint() and restart the job.  "
						 "To start over, close this instance with stride.abandon_job().")));
}

/* The leader of a step that goes on with earlier work is the first to look at it. */
static void
check_against_earlier_work(Opening *opening, const StepBasis *basis)
{
	StepRun    *step = opening->step;
	const char *sql = source_sql(step->definition);

	if (step->is_shared)
		return;
	if (step->id != step->first_id)
	{
		table_watch_check_resumed(opening->pipeline->tables);
		if (basis->sql != NULL && sql != NULL && strcmp(basis->sql, sql) != 0)
		{
			check_selection(opening->pipeline, basis->sql, sql);
			check_stored_values(opening->pipeline);
		}
	}
	if (basis->sql == NULL)
		step_set_sql(step->id, sql);
}

static void
close_pipeline(Opening *opening)
{
	if (opening->pipeline != NULL && opening->pipeline->has_other_tables)
		footprint_forget(opening->step->footprint);
	opening->pipeline = NULL;
	MemoryContextReset(opening->pipeline_context);
}

/* "bounds" are those that the step has taken its way by, or NULL. */
static Pipeline *
open_pipeline(Opening *opening, Jsonb *bounds)
{
	StepRun    *step = opening->step;
	StepBasis	basis = opening->tables ? (StepBasis) {0} : step_basis(step->id);
	MemoryContext caller = MemoryContextSwitchTo(step->context);
	TableWatch *tables = opening->tables ? opening->tables : table_watch_create(step->footprint, step->id, basis.tables);
	ItemEnvironment *environment;
	Pipeline   *pipeline;

	close_pipeline(opening);
	MemoryContextSwitchTo(opening->pipeline_context);
	footprint_forget_dropped(step->footprint);
	environment = palloc(sizeof(ItemEnvironment));
	*environment = step_environment(step);
	environment->bounds = bounds ? json_copy(bounds, CurrentMemoryContext) : NULL;
	pipeline = opening->pipeline = pipeline_open(step->definition, step->type->splits_statement, environment);
	MemoryContextSwitchTo(caller);

	pipeline->tables = tables;
	table_watch_follow(tables, step_is_replay(step) ? InvalidOid : pipeline->reader->source,
					   pipeline->dml ? pipeline->followed : pipeline->reader->queries, pipeline->followed);
	if (opening->tables == NULL && !step_is_replay(step))
		check_against_earlier_work(opening, &basis);
	opening->tables = tables;

	step->footprint->activity = OUTSIDE_CHUNKS;
	step->needs_one_worker = !pipeline_allows_workers(pipeline, step->definition);
	step->can_divide = !step->needs_one_worker && pipeline_can_divide(pipeline);
	note_used_tables(step);
	return pipeline;
}

typedef struct Division
{
	const Pipeline *pipeline;
	int			workers;
	List	   *bounds;
	bool		has_written;
} Division;

static void
make_division(void *arg)
{
	Division   *division = arg;
	Reader	   *reader = division->pipeline->reader;

	division->bounds = reader->methods->divide(reader, division->workers);
	division->has_written = footprint_reader_writes(division->pipeline->environment->footprint);
}

/* Returns NIL, with nothing done, if a function has changed data for rows that the chunks would compute again. */
static List *
divide_unless_it_writes(const Pipeline *pipeline, int workers)
{
	Division	division = {pipeline, workers};
	ErrorData  *error;

	if (!pipeline->reader->may_write_twice)
		return pipeline->reader->methods->divide(pipeline->reader, workers);
	if ((error = try_and_undo_if(make_division, &division, &division.has_written)) != NULL)
		ReThrowError(error);
	return division.has_written ? NIL : division.bounds;
}

/* The hashes of a stored result must come from the snapshot of its rows. */
static List *
divide_work(Opening *opening, int workers)
{
	StepRun    *step = opening->step;
	Pipeline   *pipeline = opening->pipeline;
	Reader	   *reader = pipeline->reader;
	bool		polls = reader->methods->poll != NULL;
	List	   *bounds;

	if (reader->needs_snapshot || IsolationUsesXactSnapshot())
	{
		step_transaction_commit(step);
		if (!(polls ? begin_polling(step, pipeline) : begin_reading(step, pipeline)))
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("table was altered as the step began"),
					 errhint("The step might succeed if retried.")));
	}
	if (reader->lists_first || polls)
	{
		allow_for_listing();
		slot_show_wait("listing rows");
	}
	meter_switch(&step->meter, ACTIVITY_READ);
	step->footprint->activity = READING_ITEMS;
	bounds = divide_unless_it_writes(pipeline, workers);
	step->footprint->activity = OUTSIDE_CHUNKS;

	/* Now that the footprint shows the write, the reader's result is stored. */
	if (bounds == NIL)
	{
		open_pipeline(opening, NULL);
		return divide_work(opening, step->can_divide ? workers : 1);
	}
	if (reader->stored_query != NULL)
	{
		int64		digest = digest_stored_query(reader);
		ListCell   *cell;

		foreach(cell, bounds)
			lfirst(cell) = json_with_int(lfirst(cell), "computed_by", digest);
	}
	return bounds;
}

static Opening *
opening_of(StepRun *step)
{
	Opening    *opening = step->state;

	if (opening == NULL)
	{
		opening = step->state = MemoryContextAlloc(step->context, sizeof(Opening));
		*opening = (Opening) {step,
		.pipeline_context = AllocSetContextCreate(step->context, "pg_stride pipeline", ALLOCSET_DEFAULT_SIZES)};
	}
	return opening;
}

void
forget_plan(StepRun *step)
{
	Opening    *opening = step->state;

	if (opening == NULL)
		return;
	close_pipeline(opening);
	opening->tables = NULL;
}

List *
plan_pipeline(StepRun *step)
{
	Opening    *opening = opening_of(step);
	List	   *bounds;

	open_pipeline(opening, NULL);
	bounds = divide_work(opening, step->can_divide ? step->definition->workers : 1);
	step->total = opening->pipeline->reader->total;
	table_watch_note(opening->tables);
	step_note_tables(step->id, table_watch_committed(opening->tables));
	return bounds;
}

/* With a partitioner, the statements have the partition's values as parameters, and its work is bounded as it starts. */
static void
open_for_partition(void *arg)
{
	Opening    *opening = arg;
	StepRun    *step = opening->step;
	Partition  *partition = step->partition;
	Jsonb	   *bounds = partition->bounds;

	step_transaction_begin(step);
	step_yield(step, YIELD_FOR_TABLES, NULL);
	if (partition->params != NULL && step->params == step->own_params)
		bind_partition_values(step, partition->params);
	open_pipeline(opening, step_is_replay(step) ? replay_original_bounds(bounds) : bounds);
	if (bounds == NULL)
	{
		/*
		 * define_job cannot check a step whose tables do not exist yet.  Here
		 * we cannot if a listener, not yet prepared, may be what uses the columns.
		 */
		if (step->definition->listeners[EVENT_BEFORE_CHUNK] == NIL)
			check_partitions_differ(step->definition, step->params, opening->pipeline);
		bounds = linitial(divide_work(opening, 1));
		partition_set_bounds(partition, bounds);
		table_watch_note(opening->tables);
	}
	step_transaction_commit(step);
	if (partition->bounds == NULL)
		note_chunk_committed(step, opening->pipeline);
	partition->bounds = bounds;
}

Pipeline *
pipeline_for_partition(StepRun *step)
{
	Opening    *opening = opening_of(step);

	if (opening->pipeline != NULL && !opening->pipeline->is_outdated &&
		step->partition->params == NULL && !step_is_replay(step))
		return opening->pipeline;
	step->can_park = true;
	return run_with_retry(step, open_for_partition, opening) ? opening->pipeline : NULL;
}
