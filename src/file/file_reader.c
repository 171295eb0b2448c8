/*
 * file_reader.c
 *		The common part of readers of files.
 *
 * A position is a byte offset with its line number, so a restart seeks.  An
 * item remembers only where its record lies; the text of one that is skipped
 * is read again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "file/access.h"
#include "file/file_plan.h"
#include "file/input_files.h"
#include "file/options.h"
#include "query/template.h"
#include "query/tree.h"
#include "replay/refetch.h"

#define DEFAULT_RECORD_BYTES	(64 * 1024 * 1024)
#define MAX_RECORD_BYTES		(200 * 1024 * 1024)

/* Counted toward a chunk's size: what a value costs besides its text, and an error. */
#define VALUE_OVERHEAD_BYTES	16
#define ERROR_BYTES				1024

typedef struct RecordOrigin
{
	Place		place;
	int			segment;
	int			length;
} RecordOrigin;

/* The making of one chunk, which keeps it as its reader_data. */
typedef struct ChunkScan
{
	FileReader *reader;
	Chunk	   *chunk;
	RecordOrigin *origins;		/* of its items, and then of the record in hand */
	int			capacity;
	FilePosition end;			/* after the last record taken */
	bool		in_record;		/* an error now is the record's fault */
	Datum	   *values;
	bool	   *isnull;
} ChunkScan;

void
file_reader_begin_file(FileReader *reader)
{
	RecordStream *stream = &reader->stream;

	stream_begin(stream, reader->decoder.encoding);
	stream_skip_lines(stream, reader->skip_lines, reader->skip_last_lines);
	if (reader->format->examine != NULL)
	{
		MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_stride file layout",
													  ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		reader->format->examine(reader);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	reader->data_start = stream->next;
}

static Segment *
move_stream(FileReader *reader, FilePosition position)
{
	Segment    *segment = list_nth(reader->segments, position.segment);
	Place		place = position.place.offset > 0 ? position.place : segment->from;

	if (reader->open_segment != position.segment)
	{
		reader->open_segment = -1;
		open_fingerprinted(reader->stream.file, segment->fingerprint);
		file_reader_begin_file(reader);
		reader->open_segment = position.segment;
	}
	reader->stream.next = place.offset > reader->data_start.offset ? place : reader->data_start;
	return segment;
}

static void
file_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	FileReader *reader = (FileReader *) base;
	MemoryContext caller;

	MemoryContextReset(reader->part_context);
	caller = MemoryContextSwitchTo(reader->part_context);
	reader->segments = file_plan_segments(reader, bounds);
	MemoryContextSwitchTo(caller);

	reader->open_segment = -1;
	reader->committed.segment = (int) json_int(position, "segment", 0);
	reader->committed.place = (Place) {json_int(position, "offset", 0), json_int(position, "line", 0)};
}

static inline void
take_record(ChunkScan *scan, const Record *record, Place place)
{
	FileReader *reader = scan->reader;
	Chunk	   *chunk = scan->chunk;
	int			width = reader->base.desc->natts;
	int			length = record->length;
	const char *text;
	bool		has_values;

	if (unlikely(chunk->count == scan->capacity))
	{
		scan->capacity *= 2;
		scan->origins = repalloc_huge(scan->origins, scan->capacity * sizeof(RecordOrigin));
	}
	scan->origins[chunk->count] = (RecordOrigin) {place, scan->end.segment, length};
	scan->end.place = reader->stream.next;

	scan->in_record = true;
	reader->input.column = -1;
	text = decode(&reader->decoder, record->data, &length);
	has_values = reader->format->parse(reader, text, length, scan->values, scan->isnull);
	scan->in_record = false;
	if (has_values)
	{
		chunk_add_values(chunk, width, scan->values, scan->isnull);
		chunk->bytes += length + width * VALUE_OVERHEAD_BYTES + sizeof(RecordOrigin);
	}
}

/* Returns true at the end of the segment, and false when the chunk must end. */
static bool
scan_segment(ChunkScan *scan, const Segment *segment)
{
	RecordStream *stream = &scan->reader->stream;
	int64		end = segment->to > 0 ? Min(segment->to, stream->end) : stream->end;

	while (stream->next.offset < end)
	{
		Place		place = stream->next;
		Record		record;
		StreamResult result;

		if (chunk_is_full(scan->chunk))
			return false;
		CHECK_FOR_INTERRUPTS();
		result = stream_next(stream, &record);

		/* The records before a fault get one chance to commit. */
		if (result != STREAM_RECORD)
		{
			if (scan->chunk->count == 0 || scan->reader->met_fault)
				stream_report(stream, result);
			scan->reader->met_fault = true;
			return false;
		}
		if (stream->next.offset > end)
			report_unfit_checkpoint("The file was divided among workers under other options for quoting.");
		take_record(scan, &record, place);
	}
	return true;
}

/* Goes on from scan->end, so that it can be called again after a bad record. */
static void
scan_records(void *arg)
{
	ChunkScan  *scan = arg;
	FileReader *reader = scan->reader;

	while (scan->end.segment < list_length(reader->segments))
	{
		Segment    *segment = move_stream(reader, scan->end);
		bool		is_done = scan_segment(scan, segment);

		check_unmodified(reader->stream.file, segment->fingerprint);
		if (!is_done)
			return;
		scan->end = (FilePosition) {scan->end.segment + 1};
	}
	scan->chunk->is_last = true;
}

static void
file_read_chunk(Reader *base, Chunk *chunk)
{
	FileReader *reader = (FileReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	ChunkScan  *scan = palloc(sizeof(ChunkScan));
	int			level = field_input_begin(&reader->input);
	ErrorData  *error;

	*scan = (ChunkScan) {.reader = reader, .chunk = chunk, .end = reader->committed};
	scan->capacity = Min(chunk->max_items, 32 * 1024) + 1;
	scan->origins = palloc(scan->capacity * sizeof(RecordOrigin));
	scan->values = palloc(base->desc->natts * sizeof(Datum));
	scan->isnull = palloc(base->desc->natts * sizeof(bool));
	chunk->reader_data = scan;
	chunk->is_last = false;

	/* One subtransaction for the chunk, and one more for each bad record. */
	while ((error = try_in_subtransaction(scan_records, scan)) != NULL)
	{
		if (!scan->in_record || error_is_interruption(error->sqlerrcode))
			ReThrowError(error);
		scan->in_record = false;
		field_input_explain(&reader->input, error);
		chunk->bytes += ERROR_BYTES + scan->origins[chunk->count].length;
		chunk_add_unreadable(chunk, error);
	}
	field_input_end(level);
	MemoryContextSwitchTo(caller);
}

static Jsonb *
file_checkpoint(Reader *base, Chunk *chunk, int count)
{
	FileReader *reader = (FileReader *) base;
	ChunkScan  *scan = chunk->reader_data;
	JsonBuilder position;

	if (scan == NULL)
		reader->pending = reader->committed;
	else if (count == chunk->count)
		reader->pending = scan->end;
	else
		reader->pending = (FilePosition) {scan->origins[count].segment, scan->origins[count].place};

	json_begin(&position);
	json_put_int(&position, "segment", reader->pending.segment);
	json_put_int(&position, "offset", reader->pending.place.offset);
	json_put_int(&position, "line", reader->pending.place.line);
	return json_finish(&position);
}

static void
file_advance(Reader *base)
{
	FileReader *reader = (FileReader *) base;

	reader->committed = reader->pending;
	reader->met_fault = false;
}

static char *
segment_path(const FileReader *reader, int index)
{
	return json_required_text(((Segment *) list_nth(reader->segments, index))->fingerprint, "path");
}

static char *
file_describe(Reader *base, Chunk *chunk)
{
	const ChunkScan *scan = chunk->reader_data;
	const RecordOrigin *first = &scan->origins[0];
	const RecordOrigin *last = &scan->origins[chunk->count - 1];

	if (first->segment == last->segment)
		return psprintf("lines %lld to %lld of file \"%s\"", (long long) first->place.line,
						(long long) last->place.line, segment_path(scan->reader, first->segment));
	return psprintf("line %lld of file \"%s\" to line %lld of file \"%s\"",
					(long long) first->place.line, segment_path(scan->reader, first->segment),
					(long long) last->place.line, segment_path(scan->reader, last->segment));
}

/* The text of a record shows a byte that cannot be decoded as \xNN, so then its bytes are kept too. */
static Jsonb *
make_locator(FileReader *reader, const char *text, const char *bytes, int length)
{
	JsonBuilder locator;

	json_begin(&locator);
	if (reader->format->save_layout != NULL)
		json_put_child(&locator, "layout", reader->format->save_layout(reader));
	if (strstr(text, "\\x") != NULL)
	{
		char	   *digits = palloc0((Size) length * 2 + 1);

		hex_encode(bytes, length, digits);
		json_put_text(&locator, "bytes", digits);
	}
	return json_finish(&locator);
}

static void
file_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	FileReader *reader = (FileReader *) base;
	const RecordOrigin *record = &((ChunkScan *) chunk->reader_data)->origins[ordinal];
	char	   *bytes = palloc(record->length + 1);
	int			length;

	(void) move_stream(reader, (FilePosition) {record->segment, record->place});
	length = file_read(reader->stream.file, bytes, record->length, record->place.offset);
	origin->file = pstrdup(reader->stream.file->path);
	origin->line_number = record->place.line;
	origin->raw_line = decode_for_display(&reader->decoder, bytes, length);
	origin->locator = make_locator(reader, origin->raw_line, bytes, length);
	pfree(bytes);
}

static void
parse_skipped_record(Reader *base, const SkippedItem *skipped, Datum *values, bool *isnull)
{
	FileReader *reader = (FileReader *) base;
	char	   *digits = json_text(skipped->locator, "bytes");
	const char *text = skipped->raw_line;
	int			length;

	if (text == NULL)
		report_unfit_skip("The item was not read from a file.");
	if (reader->format->restore_layout != NULL)
		reader->format->restore_layout(reader, json_child(skipped->locator, "layout"));
	length = (int) strlen(text);
	if (digits != NULL)
	{
		char	   *bytes = palloc(strlen(digits) / 2);

		length = (int) hex_decode(digits, strlen(digits), bytes);
		text = decode(&reader->decoder, bytes, &length);
	}
	if (!reader->format->parse(reader, text, length, values, isnull))
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("record is empty")));
}

static void
file_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	int			level = field_input_begin(&((FileReader *) base)->input);

	refetch_each(base, refetches, count, chunk, parse_skipped_record);
	field_input_end(level);
}

static const ReaderMethods file_reader_methods = {
	.divide = file_plan_divide,
	.seek = file_seek,
	.read = file_read_chunk,
	.checkpoint = file_checkpoint,
	.advance = file_advance,
	.describe = file_describe,
	.locate = file_locate,
	.refetch = file_refetch,
};

void
file_reader_init(FileReader *reader, const FileFormat *format, Jsonb *definition,
				 const ItemEnvironment *environment)
{
	reader->base.methods = &file_reader_methods;
	reader->base.desc = parse_column_definitions(json_required_text(definition, "columns"));
	reader->base.total = -1;
	reader->format = format;
	reader->path = permitted_path(definition, environment, FILE_READ);
	if (!environment->checking)
		reader->pattern = template_expand_path(json_text(definition, "path"), environment->params, true);
	reader->missing_ok = json_bool(definition, "missing_ok", false);
	reader->skip_lines = (int) json_int_between(definition, "skip_lines", 0, PG_INT32_MAX - 1, 0);
	reader->skip_last_lines = (int) json_int_between(definition, "skip_last_lines", 0, PG_INT32_MAX, 0);
	reader->part_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride file part",
												 ALLOCSET_DEFAULT_SIZES);
	stream_init(&reader->stream,
				(int) json_int_between(definition, "max_record_bytes", 1, MAX_RECORD_BYTES, DEFAULT_RECORD_BYTES));
	decoder_init(&reader->decoder, encoding_option(definition));
	field_input_init(&reader->input, reader->base.desc, definition);
}
