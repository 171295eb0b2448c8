/*
 * arguments.c
 *		The values of a job's parameters.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/values.h"
#include "definition/parameters.h"
#include "definition/parse.h"
#include "job/arguments.h"
#include "pg_stride.h"
#include "query/script.h"
#include "query/tree.h"

Bindings *
parameter_bindings(const JobDefinition *job, Jsonb *values)
{
	Bindings   *bindings = bindings_extend(NULL, PARAMS_QUALIFIER, parameter_columns(job));

	if (values != NULL)
		bindings_set_from_object(bindings, values);
	return bindings;
}

static Statement *
default_query(const JobDefinition *job, const Parameter *parameter, Bindings *bindings)
{
	/* The cast has no type modifier, which would cut a long value.  bind_value() refuses such a value instead. */
	Node	   *cast = make_cast(parameter->default_value, typenameTypeId(NULL, parameter->type));

	return statement_create((Node *) make_select(list_make1(make_target(cast, parameter->name)), NIL),
							job->parameter_source, bindings, 0);
}

/* A parameter from this one on has no value yet when the default is evaluated. */
static bool
refuse_later_parameter(Node *node, const Bindings *earlier)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, refuse_later_parameter, (void *) earlier, 0);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN && ((Param *) node)->paramid > earlier->count)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_PARAMETER),
				 errmsg("default of parameter \"%s\" cannot use \"%s\"", earlier->names[earlier->count].name,
						earlier->names[((Param *) node)->paramid - 1].name),
				 errhint("A default can use the parameters declared before it.")));
	return expression_tree_walker(node, refuse_later_parameter, (void *) earlier);
}

void
check_defaults(const JobDefinition *job)
{
	Bindings   *bindings = parameter_bindings(job, NULL);
	Bindings	earlier = {.names = bindings->names};

	foreach_ptr(Parameter, parameter, job->parameters)
	{
		if (parameter->default_value != NULL)
			refuse_later_parameter((Node *) statement_queries(default_query(job, parameter, bindings)), &earlier);
		earlier.count++;
	}
}

typedef enum DefaultKind
{
	DEFAULT_CONSTANT,
	DEFAULT_DERIVED,			/* from other parameters alone */
	DEFAULT_MOVING				/* it can differ from one launch to the next */
} DefaultKind;

/* A literal such as 'today' is a constant after analysis, yet differs from one launch to the next. */
static bool
is_word_for_present(const Node *value)
{
	static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};

	while (IsA(value, TypeCast))
		value = ((const TypeCast *) value)->arg;
	for (int i = 0; i < (int) lengthof(words); i++)
		if (IsA(value, A_Const) && IsA(&((const A_Const *) value)->val, String) &&
			pg_strcasecmp(((const A_Const *) value)->val.sval.sval, words[i]) == 0)
			return true;
	return false;
}

static DefaultKind
classify_default(const Parameter *parameter, Statement *query)
{
	Node	   *value = (Node *) linitial_node(TargetEntry, linitial_node(Query, statement_queries(query))->targetList)->expr;

	if (contain_mutable_functions(value) || query_find(value, T_SubLink) != NIL ||
		(TypeCategory(exprType(value)) == TYPCATEGORY_DATETIME && is_word_for_present(parameter->default_value)))
		return DEFAULT_MOVING;
	return query_find(value, T_Param) != NIL ? DEFAULT_DERIVED : DEFAULT_CONSTANT;
}

/* An extension's type may have a cast to JSON but none back, so it is kept as text. */
static Oid
make_storable(Datum *value, bool isnull, Oid type)
{
	Oid			base = getBaseType(type);

	if (isnull || base < FirstNormalObjectId || get_typtype(base) != TYPTYPE_BASE || type_is_array(base))
		return type;
	*value = CStringGetTextDatum(value_to_text(*value, base));
	return TEXTOID;
}

/* An object whose one member is this value. */
static Jsonb *
make_member(const char *name, Datum value, bool isnull, Oid type)
{
	TupleDesc	desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, name, make_storable(&value, isnull, type), -1, 0);
	return row_to_object(leading_columns(desc, 1), &value, &isnull);
}

static Jsonb *
evaluate_default(Statement *query, const char *name)
{
	Oid			type = TupleDescAttr(statement_columns(query), 0)->atttypid;
	bool		isnull;
	Datum		value = statement_value(query, &isnull);

	return make_member(name, value, isnull, type);
}

/* The conversion would silently turn an array or an object into its JSON text. */
static void
refuse_container_as_scalar(const Binding *binding, Jsonb *source)
{
	JsonbValue *value = json_member(source, binding->name);
	Oid			type = getBaseType(binding->type);

	if (value != NULL && value->type == jbvBinary && TypeCategory(type) == TYPCATEGORY_STRING)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg("value must be a single %s, not an array or an object", format_type_be(type))));
}

typedef struct Conversion
{
	Bindings   *bindings;
	int			index;
	Jsonb	   *source;
	Jsonb	   *result;			/* an object of the one member */
} Conversion;

static void
convert_value(void *arg)
{
	Conversion *conversion = arg;
	const Binding *binding = &conversion->bindings->names[conversion->index];
	TupleDesc	desc = CreateTemplateTupleDesc(1);
	Datum		value = 0;
	bool		isnull;

	refuse_container_as_scalar(binding, conversion->source);
	TupleDescInitEntry(desc, 1, binding->name, binding->type, binding->typmod, 0);
	desc = leading_columns(desc, 1);
	row_from_object(desc, conversion->source, &value, &isnull);
	bindings_set(conversion->bindings, conversion->index, value, isnull);
	conversion->result = make_member(binding->name, value, isnull, binding->type);
}

/* Binds a parameter's value from an object, and returns it in normal form. */
static Jsonb *
bind_value(const JobDefinition *job, Bindings *bindings, int index, Jsonb *source)
{
	Conversion	conversion = {bindings, index, source};
	ErrorData  *error = try_in_subtransaction(convert_value, &conversion);

	if (error != NULL)
	{
		error->message = psprintf("invalid value for parameter \"%s\" of job \"%s\": %s",
								  bindings->names[index].name, job->name, error->message);
		ReThrowError(error);
	}
	return conversion.result;
}

void
check_argument_names(const JobDefinition *job, Jsonb *given)
{
	if (!JB_ROOT_IS_OBJECT(given))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("parameters must be a JSON object"),
				 errhint("Write them like {\"run_date\": \"2027-01-02\"}.")));
	if (VARSIZE(given) > MAX_PARAMETER_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("parameters can have at most %d MB", MAX_PARAMETER_BYTES / (1024 * 1024)),
				 errhint("Put the data in a table, and pass a key to it.")));
	foreach_ptr(char, name, json_keys(given))
	{
		if (definition_find_parameter(job, name) == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_PARAMETER),
					 errmsg("job \"%s\" has no parameter \"%s\"", job->name, name),
					 job->parameters == NIL ? errhint("It has no parameters.") :
					 errhint("Its parameters are %s.", column_names(parameter_columns(job)))));
	}
}

static bool
names_instance(const JobDefinition *job, Jsonb *given)
{
	foreach_ptr(Parameter, parameter, job->parameters)
	{
		if (parameter->is_identifying && json_has_key(given, parameter->name))
			return true;
	}
	return false;
}

/*
 * In 0.1.0, a default that is not constant did not identify the instance, so jobs
 * used one as a label.  If it did now, what they have completed would run again.
 * So it stays a label for as long as the job declares it as it did then.  The
 * exception is a date, such as current_date, in a launch that names no instance.
 */
static bool
is_label_of_0_1(const JobDefinition *old, const Parameter *parameter, DefaultKind kind, bool is_date_of_run)
{
	const Parameter *declared = definition_find_parameter(old, parameter->name);

	return declared != NULL && equal(declared->default_value, parameter->default_value) &&
		(kind == DEFAULT_DERIVED ||
		 (kind == DEFAULT_MOVING && !is_date_of_run && !is_word_for_present(parameter->default_value)));
}

Arguments *
arguments_resolve(const JobDefinition *job, Jsonb *given, const Job *stored)
{
	JobDefinition old = {0};
	Arguments  *arguments = palloc0(sizeof(Arguments));
	Bindings   *bindings = parameter_bindings(job, NULL);
	JsonBuilder converted;
	JsonBuilder defaults;
	JsonBuilder identity;
	JsonBuilder series;
	JsonBuilder beyond_series;

	json_begin(&converted);
	json_begin(&defaults);
	json_begin(&identity);
	json_begin(&series);
	json_begin(&beyond_series);
	check_argument_names(job, given);
	parse_parameters(&old, stored->params_of_0_1, NIL);
	for (int i = 0; i < bindings->count; i++)
	{
		const Parameter *parameter = list_nth(job->parameters, i);
		bool		identifies = parameter->is_identifying;
		DefaultKind kind = DEFAULT_CONSTANT;
		Jsonb	   *value;

		if (json_has_key(given, parameter->name))
		{
			value = bind_value(job, bindings, i, given);
			json_put_member(&converted, value, parameter->name);
			arguments->gives_identity |= identifies;
		}
		else if (parameter->default_value != NULL)
		{
			Statement  *query = default_query(job, parameter, bindings);

			value = bind_value(job, bindings, i, evaluate_default(query, parameter->name));
			json_put_member(&defaults, value, parameter->name);
			kind = classify_default(parameter, query);
			identifies &= !is_label_of_0_1(&old, parameter, kind,
										   bindings->names[i].type == DATEOID && !names_instance(job, given));
			arguments->gives_identity |= identifies && kind == DEFAULT_MOVING;
		}
		else
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_PARAMETER),
					 errmsg("job \"%s\" needs a value for parameter \"%s\"", job->name, parameter->name),
					 errhint("Pass it in the \"params\" argument, or declare a default.")));
		if (!identifies)
			continue;
		json_put_member(&identity, value, parameter->name);
		json_put_member(kind == DEFAULT_CONSTANT && json_member(value, parameter->name) != NULL ? &series : &beyond_series,
						value, parameter->name);
	}
	arguments->given = json_finish(&converted);
	arguments->defaults = json_finish(&defaults);
	arguments->identity = json_finish(&identity);
	arguments->beyond_series = json_finish(&beyond_series);
	arguments->series = identity_key(bindings, json_finish(&series), stored->salt);
	arguments->key = identity_key(bindings, arguments->identity, stored->salt);
	return arguments;
}

Jsonb *
declared_values(const JobDefinition *job, Jsonb *values)
{
	JsonBuilder declared;

	json_begin(&declared);
	foreach_ptr(Parameter, parameter, job->parameters)
		json_put_member(&declared, values, parameter->name);
	return json_finish(&declared);
}

Jsonb *
arguments_values(const JobDefinition *job, const Arguments *arguments, Jsonb *instance_defaults)
{
	return declared_values(job, json_merge(json_merge(arguments->defaults, instance_defaults),
										   arguments->given));
}

/* A validator refuses by raising an error, or by returning false or a message. */
static void
ask_validator(const JobDefinition *job, Bindings *params)
{
	Statement  *query = value_query_create(job->validator, "validator", params, InvalidOid);
	Oid			type = TupleDescAttr(statement_columns(query), 0)->atttypid;
	bool		isnull;
	Datum		answer = statement_value(query, &isnull);

	if (type == BOOLOID ? isnull || !DatumGetBool(answer) : type != VOIDOID && !isnull)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 type == BOOLOID ? errmsg("parameters of job \"%s\" are not valid", job->name) :
				 errmsg("parameters of job \"%s\" are not valid: %s", job->name, value_to_text(answer, type)),
				 errdetail("Its validator is: %s", clip_for_message(job->validator))));
}

static void
run_validator(void *arg)
{
	JobRun	   *job = arg;

	if (is_utility_text(job->definition->validator))
		script_run(script_create(job->definition->validator, job->params, NULL, 0), NULL);
	else
		ask_validator(job->definition, job->params);
}

void
validate_arguments(JobDefinition *job, Jsonb *values)
{
	JobRun		launching = {.definition = job};

	definition_apply_params(job, values);
	if (job->validator == NULL)
		return;
	launching.params = parameter_bindings(job, values);

	/* So that stride.param() works in what it calls. */
	run_within(&launching, NULL, run_validator, &launching);
}
