/*
 * partitioner.c
 *		A query whose rows become a step's partitions.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/values.h"
#include "pg_stride.h"
#include "query/parse.h"
#include "step/partitioner.h"

typedef struct PartitionRows
{
	MemoryContext context;
	MemoryContext scratch;
	TupleDesc	desc;
	List	   *rows;
} PartitionRows;

static Statement *
prepare(const StepDefinition *step, Bindings *job_params)
{
	return statement_create((Node *) parse_query(step->partitioner, "partitioner"), step->partitioner,
							job_params, 0);
}

Bindings *
partitioner_bindings(const StepDefinition *step, Bindings *job_params)
{
	TupleDesc	columns = statement_columns(prepare(step, job_params));

	check_distinct_columns(columns, "partitioner");
	for (int i = 0; i < columns->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(columns, i)->attname);

		if (column_index(job_params->own_columns, name) >= 0)
			ereport(ERROR,
					(errcode(ERRCODE_DUPLICATE_COLUMN),
					 errmsg("partitioner's column \"%s\" has the name of a parameter", name),
					 errhint("Both are read as params.name, so give the column another name with AS.")));
	}
	return bindings_extend(job_params, PARAMS_QUALIFIER, columns);
}

void
bind_partition_values(StepRun *step, Jsonb *values)
{
	step->params = partitioner_bindings(step->definition, step->job->params);
	step->listeners = NULL;
	if (values != NULL)
		bindings_set_from_object(step->params, values);
}

void
check_partitioner_unchanged(const StepRun *step)
{
	bool		had_partitioner = step->partition->params != NULL;

	if (had_partitioner != (step->definition->partitioner != NULL))
		report_unfit_checkpoint(had_partitioner ? "The step was begun with a partitioner." :
								"The step was begun without a partitioner.");
}

/* A row is stored as JSON, which changes some values, such as JSON's own null. */
static void
check_values_survive(TupleDesc desc, TupleTableSlot *row, Jsonb *stored)
{
	Datum	   *values = palloc(desc->natts * sizeof(Datum));
	bool	   *isnull = palloc(desc->natts * sizeof(bool));

	row_from_object(desc, stored, values, isnull);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		char	   *given = row->tts_isnull[i] ? NULL : value_to_text(row->tts_values[i], column->atttypid);

		if (given != NULL && (isnull[i] || strcmp(given, value_to_text(values[i], column->atttypid)) != 0))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("value \"%s\" of partitioner's column \"%s\" cannot be stored unchanged",
							clip_for_message(given), NameStr(column->attname)),
					 errhint("Cast the column to text, and back where it is used.")));
	}
}

static bool
keep_row(TupleTableSlot *row, void *arg)
{
	PartitionRows *result = arg;
	MemoryContext caller = MemoryContextSwitchTo(result->context);

	if (list_length(result->rows) == MAX_PARTITIONS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("partitioner can return at most %d rows", MAX_PARTITIONS),
				 errhint("Use \"workers\" alone to divide a step by its key.")));
	slot_getallattrs(row);
	result->rows = lappend(result->rows, row_to_object(result->desc, row->tts_values, row->tts_isnull));
	MemoryContextSwitchTo(result->scratch);
	check_values_survive(result->desc, row, llast(result->rows));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(result->scratch);
	return true;
}

List *
partitioner_run(const StepDefinition *step, Bindings *job_params)
{
	Statement  *query = prepare(step, job_params);
	TupleDesc	columns = statement_columns(query);
	PartitionRows result = {
		CurrentMemoryContext,
		AllocSetContextCreate(CurrentMemoryContext, "pg_stride partitioner", ALLOCSET_DEFAULT_SIZES),
		leading_columns(columns, columns->natts)
	};

	statement_run(query, keep_row, &result);
	return result.rows;
}
