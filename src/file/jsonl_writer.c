/*
 * jsonl_writer.c
 *		Writes each item as a JSON object on a line of its own.
 *
 * A line is what row_to_json() gives, unless that would not read back the same.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/values.h"
#include "file/file_writer.h"
#include "file/json_text.h"
#include "file/kinds.h"
#include "query/template.h"

typedef enum MemberForm
{
	MEMBER_PLAIN,
	MEMBER_JSON,				/* its null is JSON's, so for SQL's the key is left out */
	MEMBER_CONTAINER			/* becomes its literal, in a string, if JSON would change it */
} MemberForm;

typedef struct JsonlWriter
{
	FileWriter	base;
	MemberForm *forms;
} JsonlWriter;

static MemberForm
member_form(Oid type)
{
	type = getBaseType(type);
	if (type == JSONOID || type == JSONBOID)
		return MEMBER_JSON;
	return type_is_array(type) || get_typtype(type) == TYPTYPE_COMPOSITE ? MEMBER_CONTAINER : MEMBER_PLAIN;
}

static bool changes_in_json(Datum value, Oid type, bool is_element);

static bool
array_changes_in_json(ArrayType *array)
{
	ArrayIterator elements;
	Datum		element;
	bool		isnull;

	for (int i = 0; i < ARR_NDIM(array); i++)
		if (ARR_LBOUND(array)[i] != 1)
			return true;
	if (member_form(ARR_ELEMTYPE(array)) == MEMBER_PLAIN)
		return false;
	for (elements = array_create_iterator(array, 0, NULL); array_iterate(elements, &element, &isnull);)
		if (!isnull && changes_in_json(element, ARR_ELEMTYPE(array), true))
			return true;
	return false;
}

static bool
row_changes_in_json(HeapTupleHeader row, Oid type)
{
	TupleDesc	desc = lookup_rowtype_tupdesc_copy(type, -1);

	for (int i = 0; i < desc->natts; i++)
	{
		bool		isnull = true;
		Datum		field = TupleDescAttr(desc, i)->attisdropped ? 0 : GetAttributeByNum(row, (AttrNumber) (i + 1), &isnull);

		if (!isnull && changes_in_json(field, TupleDescAttr(desc, i)->atttypid, false))
			return true;
	}
	return false;
}

/* JSON has no array bounds.  Nested in it, a JSON null would pass for SQL's, and an array for a dimension. */
static bool
changes_in_json(Datum value, Oid type, bool is_element)
{
	MemberForm	form = member_form(type = getBaseType(type));

	check_stack_depth();
	if (form == MEMBER_JSON)
	{
		char		kind = json_span(value_to_text(value, type)).text[0];

		return kind == 'n' || (kind == '[' && is_element);
	}
	if (form == MEMBER_PLAIN)
		return false;
	return type_is_array(type) ? array_changes_in_json(DatumGetArrayTypeP(value)) :
		row_changes_in_json(DatumGetHeapTupleHeader(value), type);
}

static inline bool
needs_other_form(const JsonlWriter *writer, const ChunkItem *item, int column)
{
	if (item->isnull[column])
		return writer->forms[column] == MEMBER_JSON;
	return writer->forms[column] == MEMBER_CONTAINER &&
		changes_in_json(item->values[column], TupleDescAttr(writer->base.desc, column)->atttypid, false);
}

static void
append_amended(const JsonlWriter *writer, StringInfo out, const ChunkItem *item, JsonSpan object)
{
	JsonSpan	value = {0};
	int			count = 0;

	appendStringInfoChar(out, '{');
	for (int i = 0; json_next_part(object, &value); i++)
	{
		JsonSpan	key = value;
		bool		is_other = needs_other_form(writer, item, i);

		(void) json_next_part(object, &value);
		if (is_other && item->isnull[i])
			continue;
		appendStringInfo(out, "%s%.*s:", count++ > 0 ? "," : "", key.length, key.text);
		if (is_other)
			escape_json(out, value_to_text(item->values[i], TupleDescAttr(writer->base.desc, i)->atttypid));
		else
			appendBinaryStringInfo(out, value.text, value.length);
	}
	appendStringInfoChar(out, '}');
}

static void
jsonl_append_item(FileWriter *base, StringInfo out, const ChunkItem *item)
{
	JsonlWriter *writer = (JsonlWriter *) base;
	HeapTuple	row = heap_form_tuple(base->desc, item->values, item->isnull);
	text	   *json = DatumGetTextPP(DirectFunctionCall1(row_to_json, HeapTupleGetDatum(row)));
	int			start = out->len;
	bool		is_plain = true;

	for (int i = 0; i < base->desc->natts && is_plain; i++)
		is_plain = !needs_other_form(writer, item, i);
	if (is_plain)
		appendBinaryStringInfo(out, VARDATA_ANY(json), (int) VARSIZE_ANY_EXHDR(json));
	else
		append_amended(writer, out, item, json_span(text_to_cstring(json)));

	/* A value of type json keeps the line breaks between its tokens. */
	for (char *p = out->data + start; (p = strpbrk(p, "\r\n")) != NULL;)
		*p = ' ';
}

/* As the inside of a JSON string. */
static char *
escape_value(const char *value)
{
	StringInfoData quoted;

	initStringInfo(&quoted);
	escape_json(&quoted, value);
	return pnstrdup(quoted.data + 1, quoted.len - 2);
}

static void
jsonl_append_template(FileWriter *writer, StringInfo out, const char *template, const Bindings *values)
{
	appendStringInfoString(out, template_expand_escaped(template, values, escape_value));
}

static Writer *
jsonl_writer_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items)
{
	static const LineFormat format = {jsonl_append_item, jsonl_append_template};
	JsonlWriter *writer = palloc0(sizeof(JsonlWriter));

	file_writer_init(&writer->base, &format, definition, environment, BlessTupleDesc(items));
	writer->forms = palloc(items->natts * sizeof(MemberForm));
	for (int i = 0; i < items->natts; i++)
		writer->forms[i] = member_form(TupleDescAttr(items, i)->atttypid);
	return &writer->base.base;
}

const WriterMethods jsonl_writer_methods = {
	.kind = "jsonl_writer",
	.open = jsonl_writer_open,
	.abandon = file_writer_abandon,
};
