/*
 * bindings.c
 *		Typed values that a job's SQL reads as qualifier.name.
 *
 * A parser hook turns each reference into a parameter, as PL/pgSQL does for
 * its variables, so no value ever becomes part of a query's text.
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/values.h"
#include "query/bindings.h"
#include "query/tree.h"

#define HIDDEN_QUALIFIER "stride value"

Bindings *
bindings_extend(const Bindings *base, const char *qualifier, TupleDesc columns)
{
	Bindings   *bindings = palloc(sizeof(Bindings));

	bindings->launched_at = base ? base->launched_at : 0;
	bindings->first_own = base ? base->count : 0;
	bindings->count = bindings->first_own + columns->natts;
	bindings->names = palloc(bindings->count * sizeof(Binding));
	bindings->values = makeParamList(bindings->count);
	bindings->own_columns = leading_columns(columns, columns->natts);

	for (int i = 0; i < bindings->first_own; i++)
	{
		bindings->names[i] = base->names[i];
		bindings->values->params[i] = base->values->params[i];
	}
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(bindings->own_columns, i);

		bindings->names[bindings->first_own + i] = (Binding) {
			qualifier, NameStr(column->attname), column->atttypid, column->atttypmod, palloc0(sizeof(bool))
		};
		bindings->values->params[bindings->first_own + i] = (ParamExternData) {
			.isnull = true, .pflags = PARAM_FLAG_CONST, .ptype = column->atttypid
		};
	}
	return bindings;
}

Bindings *
bindings_copy(const Bindings *base)
{
	return bindings_extend(base, PARAMS_QUALIFIER, CreateTemplateTupleDesc(0));
}

int
bindings_add_hidden(Bindings *bindings, Oid type)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(bindings));
	int			index = bindings->count++;
	int			number = index - bindings->first_own;

	bindings->names = repalloc(bindings->names, bindings->count * sizeof(Binding));
	bindings->names[index] = (Binding) {HIDDEN_QUALIFIER, psprintf("%d", number), type, -1};
	bindings->values = repalloc(bindings->values, offsetof(ParamListInfoData, params) +
								bindings->count * sizeof(ParamExternData));
	bindings->values->parserSetupArg = bindings->values;
	bindings->values->numParams = bindings->count;
	bindings->values->params[index] = (ParamExternData) {
		.isnull = true, .pflags = PARAM_FLAG_CONST, .ptype = type
	};
	MemoryContextSwitchTo(caller);
	return number;
}

Node *
make_hidden_reference(int number)
{
	return make_column(HIDDEN_QUALIFIER, psprintf("%d", number));
}

ParamListInfo
bindings_for_executor(const Bindings *bindings)
{
	return bindings->count > 0 ? bindings->values : NULL;
}

/* A hidden binding copies its value: the executor may read it in a later chunk, when the caller's is gone. */
void
bindings_set(Bindings *bindings, int column, Datum value, bool isnull)
{
	ParamExternData *param = &bindings->values->params[bindings->first_own + column];

	if (column >= bindings->own_columns->natts && !get_typbyval(param->ptype))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(bindings));

		if (!isnull)
			value = datumCopy(value, false, get_typlen(param->ptype));
		if (!param->isnull)
			pfree(DatumGetPointer(param->value));
		MemoryContextSwitchTo(caller);
	}
	param->value = value;
	param->isnull = isnull;
}

void
bindings_set_from_object(Bindings *bindings, Jsonb *object)
{
	int			count = bindings->own_columns->natts;
	Datum	   *values = palloc0(count * sizeof(Datum));
	bool	   *isnull = palloc(count * sizeof(bool));

	if (count == 0)
		return;
	row_from_object(bindings->own_columns, object, values, isnull);
	for (int i = 0; i < count; i++)
		bindings_set(bindings, i, values[i], isnull[i]);
}

/* A later binding hides an earlier one of the same name. */
static int
find_binding(const Bindings *bindings, const char *qualifier, const char *name)
{
	for (int i = bindings->count - 1; i >= 0; i--)
		if (strcmp(bindings->names[i].qualifier, qualifier) == 0 &&
			strcmp(bindings->names[i].name, name) == 0)
		{
			if (bindings->names[i].is_used != NULL)
				*bindings->names[i].is_used = true;
			return i;
		}
	return -1;
}

bool
bindings_are_used(const Bindings *bindings)
{
	for (int i = 0; i < bindings->own_columns->natts; i++)
		if (*bindings->names[bindings->first_own + i].is_used)
			return true;
	return false;
}

static void
report_unknown_param(const Bindings *bindings, const char *name, ParseState *pstate, int location)
{
	StringInfoData known;

	initStringInfo(&known);
	for (int i = 0; i < bindings->count; i++)
		if (strcmp(bindings->names[i].qualifier, PARAMS_QUALIFIER) == 0)
			appendStringInfo(&known, "%s%s", known.len > 0 ? ", " : "",
							 quote_identifier(bindings->names[i].name));
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_PARAMETER),
			 errmsg("job has no parameter \"%s\"", name),
			 known.len > 0 ? errhint("Its parameters are %s.", known.data) :
			 errhint("Declare it in the \"params\" argument of define_job."),
			 parser_errposition(pstate, location)));
}

char *
bindings_param_text(const Bindings *bindings, const char *name)
{
	int			index = find_binding(bindings, PARAMS_QUALIFIER, name);
	const ParamExternData *param;

	if (index < 0)
		report_unknown_param(bindings, name, NULL, -1);
	param = &bindings->values->params[index];
	return param->isnull ? NULL : value_to_text(param->value, param->ptype);
}

/* The parser would report the same, but without the hint. */
static void
check_not_bare_param(const Bindings *bindings, const ColumnRef *ref, ParseState *pstate)
{
	const char *name = list_length(ref->fields) == 1 ? strVal(linitial(ref->fields)) : NULL;

	if (name != NULL && find_binding(bindings, PARAMS_QUALIFIER, name) >= 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("column \"%s\" does not exist", name),
				 errhint("To read the parameter, write params.%s.", quote_identifier(name)),
				 parser_errposition(pstate, ref->location)));
}

static bool
is_qualified_name(const ColumnRef *ref)
{
	return list_length(ref->fields) == 2 && IsA(lsecond(ref->fields), String);
}

static Node *
make_parameter(const Bindings *bindings, int index, int location)
{
	Param	   *param = makeNode(Param);

	param->paramkind = PARAM_EXTERN;
	param->paramid = index + 1;
	param->paramtype = bindings->names[index].type;
	param->paramtypmod = bindings->names[index].typmod;
	param->paramcollid = get_typcollation(param->paramtype);
	param->location = location;
	return (Node *) param;
}

static Node *
resolve_reference(ParseState *pstate, ColumnRef *ref, Node *column)
{
	const Bindings *bindings = pstate->p_ref_hook_state;
	const char *qualifier;
	const char *name;
	int			index;

	if (column == NULL)
		check_not_bare_param(bindings, ref, pstate);
	if (!is_qualified_name(ref))
		return NULL;
	qualifier = strVal(linitial(ref->fields));
	name = strVal(lsecond(ref->fields));
	index = find_binding(bindings, qualifier, name);
	if (index < 0)
	{
		if (column == NULL && strcmp(qualifier, PARAMS_QUALIFIER) == 0)
			report_unknown_param(bindings, name, pstate, ref->location);
		return NULL;
	}

	/* If a table's column has this name too, the parser reports the ambiguity. */
	return make_parameter(bindings, index, ref->location);
}

void
bindings_setup_parser(ParseState *pstate, void *bindings)
{
	pstate->p_post_columnref_hook = resolve_reference;
	pstate->p_ref_hook_state = bindings;
}

static Node *
resolve_number(ParseState *pstate, ParamRef *ref)
{
	const Bindings *bindings = pstate->p_ref_hook_state;

	Assert(ref->number >= 1 && ref->number <= bindings->count);
	return make_parameter(bindings, ref->number - 1, ref->location);
}

void
bindings_setup_parser_for_numbers(ParseState *pstate, void *bindings)
{
	pstate->p_paramref_hook = resolve_number;
	pstate->p_ref_hook_state = bindings;
}

void
bindings_check_references(const Bindings *bindings, Node *statement)
{
	if (tree_names_relation(statement, PARAMS_QUALIFIER))
		return;
	foreach_ptr(ColumnRef, ref, tree_find(statement, T_ColumnRef))
	{
		if (is_qualified_name(ref) &&
			strcmp(strVal(linitial(ref->fields)), PARAMS_QUALIFIER) == 0 &&
			find_binding(bindings, PARAMS_QUALIFIER, strVal(lsecond(ref->fields))) < 0)
			report_unknown_param(bindings, strVal(lsecond(ref->fields)), NULL, -1);
	}
}
