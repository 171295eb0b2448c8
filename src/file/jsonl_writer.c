/*
 * jsonl_writer.c
 *		Writes each item as a JSON object on a line of its own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "file/file_writer.h"
#include "query/template.h"

static void
jsonl_append_item(FileWriter *writer, StringInfo out, const ChunkItem *item)
{
	HeapTuple	row = heap_form_tuple(writer->desc, item->values, item->isnull);
	text	   *json = DatumGetTextPP(DirectFunctionCall1(row_to_json, HeapTupleGetDatum(row)));
	int			start = out->len;

	appendBinaryStringInfo(out, VARDATA_ANY(json), (int) VARSIZE_ANY_EXHDR(json));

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
	FileWriter *writer = palloc0(sizeof(FileWriter));

	file_writer_init(writer, &format, definition, environment, BlessTupleDesc(items));
	return &writer->base;
}

const WriterMethods jsonl_writer_methods = {
	.kind = "jsonl_writer",
	.writes_files = true,
	.open = jsonl_writer_open,
};
