/*
 * parameters.c
 *		Parsing a job's list of parameters.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/errors.h"
#include "definition/parameters.h"
#include "pg_stride.h"

Parameter *
definition_find_parameter(const JobDefinition *job, const char *name)
{
	foreach_ptr(Parameter, parameter, job->parameters)
	{
		if (strcmp(parameter->name, name) == 0)
			return parameter;
	}
	return NULL;
}

/* Parameters are declared like a function's arguments, so the server's grammar for those can parse them. */
static List *
parse_as_arguments(const char *source)
{
	ErrorContextCallback scope;
	List	   *statements;
	CreateFunctionStmt *function;

	sql_scope_begin(&scope, source);
	statements = raw_parser(source, RAW_PARSE_DEFAULT);
	error_scope_end(&scope);
	function = (CreateFunctionStmt *) linitial_node(RawStmt, statements)->stmt;
	if (list_length(statements) != 1 || function->options != NIL || function->sql_body != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("params must be a list of declarations and nothing more")));
	return function->parameters;
}

static void
add_parameter(JobDefinition *job, const FunctionParameter *declared)
{
	Parameter  *parameter = palloc(sizeof(Parameter));

	if (declared->name == NULL ||
		(declared->mode != FUNC_PARAM_DEFAULT && declared->mode != FUNC_PARAM_IN))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("each parameter must have a name and a type, and no mode"),
				 errhint("Write them like \"run_date date, gold numeric DEFAULT 1000\".")));
	if (definition_find_parameter(job, declared->name) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("parameter \"%s\" is declared more than once", declared->name)));
	*parameter = (Parameter) {declared->name, declared->argType, declared->defexpr, true};
	job->parameters = lappend(job->parameters, parameter);
}

void
parse_parameters(JobDefinition *job, const char *declarations, List *non_identifying)
{
	List	   *declared = NIL;

	if (declarations != NULL)
	{
		job->parameter_source = psprintf("CREATE PROCEDURE params(%s\n)", declarations);
		declared = parse_as_arguments(job->parameter_source);
	}
	if (list_length(declared) > MAX_PARAMETERS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("job can have at most %d parameters", MAX_PARAMETERS),
				 errhint("Pass related values as one jsonb or array parameter.")));
	foreach_ptr(FunctionParameter, parameter, declared)
		add_parameter(job, parameter);

	foreach_ptr(char, name, non_identifying)
	{
		Parameter  *parameter = name ? definition_find_parameter(job, name) : NULL;

		if (parameter == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_PARAMETER),
					 errmsg("non-identifying parameter \"%s\" is not declared", name ? name : ""),
					 errhint("Declare it in the \"params\" argument.")));
		parameter->is_identifying = false;
	}
}

TupleDesc
parameter_columns(const JobDefinition *job)
{
	TupleDesc	desc = CreateTemplateTupleDesc(list_length(job->parameters));
	AttrNumber	number = 0;
	ErrorContextCallback scope;

	sql_scope_begin(&scope, job->parameter_source);
	foreach_ptr(Parameter, parameter, job->parameters)
	{
		Oid			type;
		int32		typmod;

		typenameTypeIdAndMod(NULL, parameter->type, &type, &typmod);
		if (get_typtype(type) == TYPTYPE_PSEUDO)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
					 errmsg("parameter \"%s\" cannot be of pseudo-type %s", parameter->name,
							format_type_be(type))));
		TupleDescInitEntry(desc, ++number, parameter->name, type, typmod, 0);
	}
	error_scope_end(&scope);
	return desc;
}
