/*
 * marks.c
 *		The SQL function that moves or clears a mark.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/calls.h"
#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "file/arrivals.h"
#include "job/arguments.h"
#include "job/define.h"
#include "query/template.h"
#include "reader/arrange.h"
#include "reader/kinds.h"
#include "reader/mark/key_mark.h"
#include "step/partitioner.h"

PG_FUNCTION_INFO_V1(stride_set_mark);

static const StepDefinition *
require_incremental_step(const Job *job, const JobDefinition *definition, const char *name)
{
	const StepDefinition *step = definition_find_step(definition, name);

	if (step == NULL || !json_bool(json_child(step->options, "reader"), "incremental", false))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("job \"%s\" has no incremental step \"%s\"", job->name, name),
				 errhint("The view stride.marks lists the steps that have a mark.")));
	return step;
}

static Bindings *
bind_params(const JobDefinition *definition, const StepDefinition *step, Jsonb *values)
{
	Bindings   *params = parameter_bindings(definition, declared_values(definition, values));

	if (step->partitioner == NULL)
	{
		check_argument_names(definition, values);
		return params;
	}
	params = partitioner_bindings(step, params);
	bindings_set_from_object(params, values);
	return params;
}

static void
require_params(List *names, Jsonb *given)
{
	foreach_ptr(char, name, names)
	{
		if (!json_has_key(given, name))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("step has a mark for each value of parameter \"%s\"", name),
					 errhint("Say which in the argument \"params\", as the view stride.marks shows it.")));
	}
}

static void
clear_file_mark(Jsonb *reader, const ItemEnvironment *environment, Jsonb *given, const char *value)
{
	if (value != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("mark of a file reader can only be cleared"),
				 errhint("With a null value, the next run loads every file again.")));
	require_params(template_names(json_required_text(reader, "path")), given);
	mark_forget_progress(arrivals_mark(reader, environment));
}

/* The value is read as the caller's session would read it. */
static void
set_key_mark(Jsonb *reader, const ItemEnvironment *environment, Jsonb *given, const char *value)
{
	const RisingKey *key = ((QueryReader *) reader_open(reader, environment))->rising_key;

	require_params(json_keys(key_mark_params(key)), given);
	key_mark_set(key, environment, value ? value_to_text(value_from_text(value, key->type, -1), key->type) : NULL);
}

Datum
stride_set_mark(PG_FUNCTION_ARGS)
{
	const char *value = PG_ARGISNULL(2) ? NULL : value_to_text(PG_GETARG_DATUM(2), get_fn_expr_argtype(fcinfo->flinfo, 2));
	Jsonb	   *given = params_argument(fcinfo, 3);
	const JobDefinition *definition;
	const StepDefinition *step;
	ItemEnvironment environment;
	RoleScope	scope;
	Jsonb	   *reader;
	Job		   *job;

	begin_call(fcinfo);
	job = require_job(TextDatumGetCString(required_argument(fcinfo, 0, "job")), JOB_KEPT);
	check_owner_can_connect(job);
	definition = job_load_definition(job->definition_id);
	step = require_incremental_step(job, definition, TextDatumGetCString(required_argument(fcinfo, 1, "step")));
	reader = json_child(step->options, "reader");

	role_scope_begin(&scope, job->owner, definition->search_path);
	environment = (ItemEnvironment) {
		.params = bind_params(definition, step, given), .job_id = job->id, .step_name = step->name
	};
	if (json_has_key(reader, "path"))
		clear_file_mark(reader, &environment, given, value);
	else
		set_key_mark(reader, &environment, given, value);
	role_scope_end(&scope);
	PG_RETURN_VOID();
}
