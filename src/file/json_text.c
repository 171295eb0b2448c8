/*
 * json_text.c
 *		Taking apart JSON text that is known to be valid.
 *
 * Going through jsonb would refuse a line for a \u0000 in a member that nobody
 * wants, and would change the text of a json value and the sign of a zero.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "base/json.h"
#include "file/json_text.h"

static const char *
string_end(const char *p)
{
	for (p++; *p != '"'; p++)
		p += *p == '\\';
	return p + 1;
}

JsonSpan
json_span(const char *text)
{
	const char *p = text += strspn(text, JSON_SPACE);
	int			depth = 0;

	if (*p != '"' && *p != '[' && *p != '{')
		return (JsonSpan) {text, (int) strcspn(text, JSON_SPACE ",]}")};
	do
	{
		depth += (*p == '[' || *p == '{') - (*p == ']' || *p == '}');
		p = *p == '"' ? string_end(p) : p + 1;
	} while (depth > 0);
	return (JsonSpan) {text, (int) (p - text)};
}

bool
json_next_part(JsonSpan whole, JsonSpan *part)
{
	const char *p = part->text ? part->text + part->length : whole.text + 1;

	p += strspn(p, JSON_SPACE ",:");
	if (*p == ']' || *p == '}')
		return false;
	*part = json_span(p);
	return true;
}

static Jsonb *
span_to_jsonb(JsonSpan value)
{
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(value.text, value.length))));
}

char *
json_span_string(JsonSpan string)
{
	JsonbValue	value;

	if (memchr(string.text, '\\', string.length) == NULL)
		return pnstrdup(string.text + 1, string.length - 2);
	(void) JsonbExtractScalar(&span_to_jsonb(string)->root, &value);
	return pnstrdup(value.val.string.val, value.val.string.len);
}

/* Only a float keeps an exponent, and an integer drops a fraction of zero. */
static char *
number_literal(JsonSpan number, Oid type)
{
	char	   *text = pnstrdup(number.text, number.length);
	bool		is_integer = type_is_integer(type);
	Datum		value;

	if (type == FLOAT4OID || type == FLOAT8OID || strpbrk(text, is_integer ? ".eE" : "eE") == NULL)
		return text;
	value = DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	if (is_integer)
		value = DirectFunctionCall1(numeric_trim_scale, value);
	return DatumGetCString(DirectFunctionCall1(numeric_out, value));
}

/* Within an array or an object, a null is SQL's whatever the type. */
static void
append_part(StringInfo literal, JsonSpan part, Oid type, const char *null_text)
{
	if (part.text == NULL || part.text[0] == 'n')
	{
		appendStringInfoString(literal, null_text);
		return;
	}
	appendStringInfoChar(literal, '"');
	for (const char *c = json_span_literal(part, getBaseType(type)); *c != '\0'; c++)
	{
		if (*c == '"' || *c == '\\')
			appendStringInfoChar(literal, '\\');
		appendStringInfoChar(literal, *c);
	}
	appendStringInfoChar(literal, '"');
}

static void
append_array(StringInfo literal, JsonSpan array, Oid element_type)
{
	JsonSpan	element = {0};
	int16		length;
	bool		by_value;
	char		align;
	char		delimiter;
	Oid			ioparam;
	Oid			function;

	check_stack_depth();
	get_type_io_data(element_type, IOFunc_input, &length, &by_value, &align, &delimiter, &ioparam, &function);
	appendStringInfoChar(literal, '{');
	for (int i = 0; json_next_part(array, &element); i++)
	{
		if (i > 0)
			appendStringInfoChar(literal, delimiter);
		if (element.text[0] == '[' && !type_is_array(getBaseType(element_type)))
			append_array(literal, element, element_type);
		else
			append_part(literal, element, element_type, "NULL");
	}
	appendStringInfoChar(literal, '}');
}

static JsonSpan
find_member(JsonSpan object, const char *name)
{
	JsonSpan	part = {0};

	while (json_next_part(object, &part))
	{
		bool		is_wanted = strcmp(json_span_string(part), name) == 0;

		if (json_next_part(object, &part) && is_wanted)
			return part;
	}
	return (JsonSpan) {0};
}

static void
append_row(StringInfo literal, JsonSpan object, Oid type)
{
	TupleDesc	desc = lookup_rowtype_tupdesc_copy(type, -1);
	int			count = 0;

	check_stack_depth();
	appendStringInfoChar(literal, '(');
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(desc, i);

		if (field->attisdropped)
			continue;
		if (count++ > 0)
			appendStringInfoChar(literal, ',');
		append_part(literal, find_member(object, NameStr(field->attname)), field->atttypid, "");
	}
	appendStringInfoChar(literal, ')');
}

char *
json_span_literal(JsonSpan value, Oid base_type)
{
	char		kind = value.text[0];
	StringInfoData literal;

	if (base_type == JSONOID || base_type == JSONBOID || kind == 't' || kind == 'f')
		return pnstrdup(value.text, value.length);
	if (kind == 'n')
		return NULL;
	if (kind == '"')
		return json_span_string(value);
	if (kind != '[' && kind != '{')
		return number_literal(value, base_type);

	initStringInfo(&literal);
	if (kind == '[' && type_is_array(base_type))
		append_array(&literal, value, get_element_type(base_type));
	else if (kind == '{' && type_is_rowtype(base_type))
		append_row(&literal, value, base_type);
	else
		return json_to_string(span_to_jsonb(value));
	return literal.data;
}
