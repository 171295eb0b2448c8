/*
 * values.c
 *		Typed values as text or jsonb that any later session reads back alike.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/role.h"
#include "base/values.h"

/*
 * Switches to output formats that lose nothing and parse alike under every
 * setting.  Returns the nest level to leave, or 0 if they were in force.
 */
int
enter_portable_formats(void)
{
	int			level;

	if (DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES &&
		extra_float_digits > 0)
		return 0;

	level = NewGUCNestLevel();
	role_scope_set("datestyle", "ISO");
	role_scope_set("intervalstyle", "postgres");
	role_scope_set("extra_float_digits", "1");
	return level;
}

void
leave_portable_formats(int level)
{
	if (level > 0)
		AtEOXact_GUC(true, level);
}

char *
value_to_text(Datum value, Oid type)
{
	int			level = enter_portable_formats();
	Oid			output;
	bool		is_varlena;
	char	   *text;

	getTypeOutputInfo(type, &output, &is_varlena);
	text = OidOutputFunctionCall(output, value);
	leave_portable_formats(level);
	return text;
}

Datum
value_from_text(const char *text, Oid type, int32 typmod)
{
	Oid			input;
	Oid			ioparam;

	getTypeInputInfo(type, &input, &ioparam);
	return OidInputFunctionCall(input, unconstify(char *, text), ioparam, typmod);
}

/* Polymorphic functions learn their argument's type from the calling expression. */
static void
look_up_polymorphic(Oid function, Oid argument_type, FmgrInfo *info)
{
	Param	   *argument = makeNode(Param);

	argument->paramtype = argument_type;
	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) makeFuncExpr(function, argument_type, list_make1(argument),
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   info);
}

Jsonb *
value_to_json(Datum value, Oid type)
{
	int			level = enter_portable_formats();
	FmgrInfo	to_json;
	Jsonb	   *json;

	look_up_polymorphic(F_TO_JSONB, type, &to_json);
	json = DatumGetJsonbP(FunctionCall1(&to_json, value));
	leave_portable_formats(level);
	return json;
}

Jsonb *
row_to_object(TupleDesc desc, Datum *values, bool *isnull)
{
	return value_to_json(HeapTupleGetDatum(heap_form_tuple(desc, values, isnull)), RECORDOID);
}

Jsonb *
slot_to_object(TupleTableSlot *slot)
{
	TupleDesc	desc = slot->tts_tupleDescriptor;

	slot_getallattrs(slot);
	return row_to_object(leading_columns(desc, desc->natts), slot->tts_values, slot->tts_isnull);
}

/* Columns that the object lacks are NULL. */
void
row_from_object(TupleDesc desc, Jsonb *object, Datum *values, bool *isnull)
{
	FmgrInfo	populate;
	Datum		empty;
	HeapTupleData tuple = {0};

	memset(isnull, true, desc->natts * sizeof(bool));
	empty = HeapTupleGetDatum(heap_form_tuple(desc, values, isnull));
	look_up_polymorphic(F_JSONB_POPULATE_RECORD, RECORDOID, &populate);
	tuple.t_data = DatumGetHeapTupleHeader(FunctionCall2(&populate, empty, JsonbPGetDatum(object)));
	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	heap_deform_tuple(&tuple, desc, values, isnull);
}

/* Counts from 0; -1 if there is no such column. */
int
column_index(TupleDesc desc, const char *name)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (!column->attisdropped && strcmp(NameStr(column->attname), name) == 0)
			return i;
	}
	return -1;
}

/* A list for messages. */
char *
column_names(TupleDesc desc)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
							 quote_identifier(NameStr(TupleDescAttr(desc, i)->attname)));
	return names.data;
}

/* A blessed descriptor of the first columns of another. */
TupleDesc
leading_columns(TupleDesc desc, int count)
{
	TupleDesc	result = CreateTemplateTupleDesc(count);

	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		TupleDescInitEntry(result, i + 1, NameStr(column->attname), column->atttypid,
						   column->atttypmod, 0);
		TupleDescInitEntryCollation(result, i + 1, column->attcollation);
	}
	return BlessTupleDesc(result);
}
