/*
 * file_writer.c
 *		The common part of writers of files.
 *
 * Lines go to the files as they come, since a chunk of compressed values may be
 * far larger as text.  Undoing a write is going back to a position, as a restart
 * does.  Files are cut by the count of items, never by chunks, which makes the
 * output the same however often the step was restarted.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/refusals.h"
#include "base/values.h"
#include "file/access.h"
#include "file/file_writer.h"
#include "query/template.h"

#define BUFFER_BYTES (256 * 1024)

/* Ends the line that begins at "start", and puts it into the file's encoding. */
static inline void
end_line(const FileWriter *writer, StringInfo out, int start)
{
	for (const char *c = writer->line_end; *c != '\0'; c++)
		appendStringInfoCharMacro(out, *c);
	if (writer->converts)
		encode_tail(writer->encoding, out, start);
}

static void
append_template_line(FileWriter *writer, StringInfo out, const char *template, const Bindings *values)
{
	int			start = out->len;

	if (template == NULL)
		return;
	writer->format->append_template(writer, out, template, values);
	end_line(writer, out, start);
}

/* The job's parameters, and {item_count}. */
static Bindings *
footer_values(const FileWriter *writer, int64 item_count)
{
	TupleDesc	desc = CreateTemplateTupleDesc(1);
	Bindings   *values;

	TupleDescInitEntry(desc, 1, "item_count", INT8OID, -1, 0);
	values = bindings_extend(writer->params, PARAMS_QUALIFIER, desc);
	bindings_set(values, 0, Int64GetDatum(item_count), false);
	return values;
}

static StringInfo
make_footer(FileWriter *writer, int64 item_count)
{
	StringInfo	footer = makeStringInfo();

	append_template_line(writer, footer, writer->footer, footer_values(writer, item_count));
	return footer;
}

static void
begin_file(FileWriter *writer)
{
	StringInfo	header = makeStringInfo();

	appendBinaryStringInfo(header, writer->mark.data, writer->mark.len);
	append_template_line(writer, header, writer->header_text, writer->params);
	if (writer->column_header != NULL)
	{
		int			start = header->len;

		appendStringInfoString(header, writer->column_header);
		end_line(writer, header, start);
	}
	if (writer->output.position.number > 0)
	{
		StringInfo	footer = make_footer(writer, writer->items_per_file);

		output_append(&writer->output, footer->data, footer->len);
	}
	output_begin_file(&writer->output);
	output_append(&writer->output, header->data, header->len);
}

static void
flush_lines(FileWriter *writer)
{
	if (writer->output.position.number == 0)
		begin_file(writer);
	output_append(&writer->output, writer->lines.data, writer->lines.len);
	resetStringInfo(&writer->lines);
}

static uint64
file_write(Writer *base, ItemList *items)
{
	FileWriter *writer = (FileWriter *) base;
	int			level = enter_portable_formats();
	MemoryContext caller = MemoryContextSwitchTo(writer->item_context);

	for (int i = 0; i < items->count; i++)
	{
		bool		begins_file = writer->output.is_numbered && writer->items > 0 &&
			writer->items % writer->items_per_file == 0;
		int			start;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(writer->item_context);
		if (unlikely(begins_file || writer->lines.len >= BUFFER_BYTES))
		{
			items->item_errors->suspect = -1;
			flush_lines(writer);
			if (begins_file)
				begin_file(writer);
		}
		items->item_errors->suspect = items->items[i].ordinal;
		start = writer->lines.len;
		writer->format->append_item(writer, &writer->lines, &items->items[i]);
		end_line(writer, &writer->lines, start);
		writer->items++;
	}
	items->item_errors->suspect = -1;
	MemoryContextSwitchTo(caller);
	leave_portable_formats(level);
	return items->count;
}

static void
file_settle(Writer *base, bool keep)
{
	FileWriter *writer = (FileWriter *) base;
	const OutputPosition *position = &writer->output.position;

	if (keep)
	{
		flush_lines(writer);
		writer->kept_position = *position;
		writer->kept_items = writer->items;
		return;
	}
	resetStringInfo(&writer->lines);
	writer->items = writer->kept_items;
	if (position->number != writer->kept_position.number || position->size != writer->kept_position.size)
		output_seek(&writer->output, writer->kept_position);
}

static Jsonb *
file_checkpoint(Writer *base)
{
	FileWriter *writer = (FileWriter *) base;
	JsonBuilder position;

	file_settle(base, true);
	output_sync(&writer->output);

	json_begin(&position);
	json_put_int(&position, "items", writer->items);
	json_put_int(&position, "file", writer->output.position.number);
	json_put_int(&position, "size", writer->output.position.size);
	json_put_int(&position, "checksum", writer->output.position.checksum);
	json_put_bool(&position, "compressed", writer->output.compression != COMPRESSION_NONE);
	json_put_int(&position, "token", writer->output.token);
	json_put_int(&position, "signature", writer->signature);
	return json_finish(&position);
}

/* Sets the files up as the checkpoint says they were begun; 0.1.0 wrote plain text under any name. */
static OutputPosition
restore_output(OutputFiles *output, Jsonb *position)
{
	output->token = (uint32) json_int(position, "token", 0);
	if (!json_bool(position, "compressed", false))
		output->compression = COMPRESSION_NONE;
	return (OutputPosition) {
		(int) json_int(position, "file", 0), json_int(position, "size", 0), json_int(position, "checksum", 0)
	};
}

static void
file_seek(Writer *base, Jsonb *position)
{
	FileWriter *writer = (FileWriter *) base;
	OutputFiles *output = &writer->output;
	bool		fits = json_int(position, "signature", -1) == writer->signature;

	resetStringInfo(&writer->lines);
	writer->items = writer->kept_items = json_int(position, "items", 0);
	if (writer->items > 0 && !fits)
		report_unfit_checkpoint(psprintf("The path, options or columns of file \"%s\" are not those that it was begun with.",
										 output->path));
	output->token = (uint32) json_int(position, "token", writer->own_token);
	writer->kept_position = (OutputPosition) {0};
	if (writer->items > 0 || (fits && output_exists(output)))
		writer->kept_position = restore_output(output, position);
	output_seek(output, writer->kept_position);
}

static void
file_finish(Writer *base)
{
	FileWriter *writer = (FileWriter *) base;
	StringInfo	footer;

	flush_lines(writer);
	footer = make_footer(writer, writer->items - (writer->output.position.number - 1) * writer->items_per_file);
	output_publish(&writer->output, footer->data, footer->len);
}

static void
prepare_output(OutputFiles *output, Jsonb *definition, const ItemEnvironment *environment)
{
	output->path = permitted_path(definition, environment, FILE_WRITE);
	if (output->path[strlen(output->path) - 1] == '/')
		report_invalid_option("path", "must name a file, not a directory");
	output->is_numbered = json_member(definition, "items_per_file") != NULL;
	output->may_overwrite = json_bool(definition, "overwrite", false);
	output->compression = choose_compression(NULL, output->path);
	output->codec = codec_create();
	initStringInfo(&output->compressed);
	output->file = file_create();
}

/* The step may have deleted the rows that it wrote, and then the file is their only copy. */
void
file_writer_abandon(Jsonb *definition, const ItemEnvironment *environment, Jsonb *position)
{
	OutputFiles output = {0};
	OutputPosition committed;

	prepare_output(&output, definition, environment);
	committed = restore_output(&output, position);
	output_abandon(&output, json_int(position, "items", 0) > 0 ? committed : (OutputPosition) {0});
}

static const WriterMethods file_writer_methods = {
	.write = file_write,
	.seek = file_seek,
	.settle = file_settle,
	.checkpoint = file_checkpoint,
	.finish = file_finish,
};

static uint32
hash_text(const char *text)
{
	return hash_bytes((const unsigned char *) text, (int) strlen(text));
}

/* "overwrite" is left out, so that a restart may turn it on. */
static uint32
output_signature(const FileWriter *writer, Jsonb *definition)
{
	JsonBuilder shape;

	json_begin(&shape);
	json_put_bool(&shape, "overwrite", false);
	json_put_text(&shape, "path", writer->output.path);
	json_put_text(&shape, "columns", column_names(writer->desc));
	return hash_text(json_to_string(json_merge(definition, json_finish(&shape))));
}

static void
read_options(FileWriter *writer, Jsonb *definition)
{
	writer->encoding = encoding_open(json_text(definition, "encoding"));
	writer->converts = writer->encoding->uses_iconv || writer->encoding->id != GetDatabaseEncoding();
	initStringInfo(&writer->mark);
	append_byte_order_mark(writer->encoding, &writer->mark, json_bool(definition, "bom", false));
	writer->line_end = json_bool(definition, "crlf", false) ? "\r\n" : "\n";
	writer->items_per_file = json_int_between(definition, "items_per_file", 1, PG_INT64_MAX, 0);

	writer->header_text = json_text(definition, "header_text");
	if (writer->header_text != NULL)
		template_check(writer->header_text, writer->params);
	writer->footer = json_text(definition, "footer");
	if (writer->footer != NULL)
		template_check(writer->footer, footer_values(writer, 0));
}

void
file_writer_init(FileWriter *writer, const LineFormat *format, Jsonb *definition,
				 const ItemEnvironment *environment, TupleDesc items)
{
	writer->base.methods = &file_writer_methods;
	writer->format = format;
	writer->desc = items;
	writer->params = environment->params;
	prepare_output(&writer->output, definition, environment);
	read_options(writer, definition);
	writer->signature = output_signature(writer, definition);

	/* The same on a restart, so that it finds a file begun before the first checkpoint. */
	writer->own_token = hash_text(psprintf(UINT64_FORMAT " %u " INT64_FORMAT " %s", GetSystemIdentifier(),
										   MyDatabaseId, environment->instance_id, environment->step_name));

	initStringInfo(&writer->lines);
	writer->item_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride file line",
												 ALLOCSET_DEFAULT_SIZES);
}

void
check_distinct_paths(List *templates, Bindings *params, List *partitions)
{
	List	   *paths = NIL;

	foreach_ptr(char, template, templates)
	{
		foreach_ptr(Jsonb, values, partitions)
		{
			bindings_set_from_object(params, values);
			paths = lappend(paths, template_expand_path(template, params, false));
		}
	}
	list_sort(paths, compare_paths);
	for (int i = 1; i < list_length(paths); i++)
		if (strcmp(list_nth(paths, i - 1), list_nth(paths, i)) == 0)
			ereport(ERROR,
					(errcode(ERRCODE_DUPLICATE_FILE),
					 errmsg("file \"%s\" would be written more than once", (char *) list_nth(paths, i)),
					 errhint("Put a column of the partitioner into the path, as {name}.")));
}
