/*
 * file_scan.c
 *		Reading files chunk by chunk, whatever their format.
 *
 * An item remembers only where its record lies; the text of one that is skipped
 * is read again.
 *
 * An incremental step keeps its place in each file in stride.loaded_file too,
 * and goes by that: a later instance takes over what an earlier one left.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "file/arrivals.h"
#include "file/file_identity.h"
#include "file/file_reader.h"
#include "file/input_files.h"
#include "file/segments.h"
#include "replay/refetch.h"
#include "repository/file_progress.h"

/* Counted toward a chunk's size: what a value costs besides its text, and an error. */
#define VALUE_OVERHEAD_BYTES	16
#define ERROR_BYTES				1024

typedef struct FileScan
{
	Jsonb	   *definition;
	ItemEnvironment environment;

	/* Of the part in hand. */
	MemoryContext context;
	List	   *segments;
	int64		mark_id;		/* 0 unless it is incremental */
	FilePosition committed;
	FilePosition pending;
	bool		met_fault;		/* a read from "committed" has met an open quote or a huge record */
} FileScan;

/* A chunk's reading of one segment, in an incremental step. */
typedef struct SegmentRead
{
	int			segment;
	int64		earlier_line;	/* as stride.loaded_file had it */
	Place		end;
} SegmentRead;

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
	List	   *reads;
	bool		in_record;		/* an error now is the record's fault */
	Datum	   *values;
	bool	   *isnull;
} ChunkScan;

static List *
file_divide(Reader *base, int workers)
{
	FileReader *reader = (FileReader *) base;
	List	   *paths = find_input_files(reader->path, reader->pattern, reader->missing_ok);
	List	   *parts = NIL;
	int64		mark_id;

	if (!reader->is_incremental)
		return divide_files(reader, paths, workers, true);

	mark_id = arrivals_mark(reader->scan->definition, &reader->scan->environment);
	paths = select_settled(reader, select_unloaded(reader, mark_id, paths));
	foreach_ptr(Jsonb, bounds, divide_files(reader, paths, workers, false))
		parts = lappend(parts, json_with_int(bounds, "mark", mark_id));
	return parts;
}

static Segment *
open_segment(FileReader *reader, int index)
{
	Segment    *segment = list_nth(reader->scan->segments, index);

	segment_open(reader, segment, &reader->scan->environment);
	return segment;
}

static void
file_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	FileReader *reader = (FileReader *) base;
	FileScan   *files = reader->scan;
	FilePosition *committed = &files->committed;
	MemoryContext caller;

	MemoryContextReset(files->context);
	caller = MemoryContextSwitchTo(files->context);
	files->segments = segments_from_bounds(reader, bounds);
	MemoryContextSwitchTo(caller);

	files->mark_id = json_int(bounds, "mark", 0);
	files->met_fault = false;
	*committed = position_from_json(position);
	if (committed->place.line == 0 || committed->segment >= list_length(files->segments))
		return;
	if (files->mark_id != 0)
		committed->place = (Place) {0};
	else
		committed->place = segment_find(reader, open_segment(reader, committed->segment), committed->place);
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
	text = decode(reader->encoding, record->data, &length);
	has_values = reader->format->parse(reader, text, length, scan->values, scan->isnull);
	if (has_values && width > reader->input.desc->natts)
	{
		reader->input.column = -1;
		file_reader_add_origin(reader, stream_path(&reader->stream), place.line, scan->values, scan->isnull);
		chunk->bytes += strlen(stream_path(&reader->stream));
	}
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

	while (stream->next.offset < stream->end && !segment_ends_at(segment, stream->next))
	{
		Place		place = stream->next;
		Record		record;
		StreamResult result;

		if (chunk_is_full(scan->chunk))
			return false;
		CHECK_FOR_INTERRUPTS();
		if ((result = stream_next(stream, &record)) == STREAM_END)
			break;

		/* End the chunk here, so that the records before the fault can commit.  The next read raises the error. */
		if (result != STREAM_RECORD)
		{
			if (scan->chunk->count == 0 || scan->reader->scan->met_fault)
				stream_report(stream, result);
			scan->reader->scan->met_fault = true;
			return false;
		}
		take_record(scan, &record, place);
	}
	return true;
}

/* Moves to where the step stands in the next segment's file.  False if that has been loaded. */
static bool
begin_segment_read(ChunkScan *scan)
{
	FileReader *reader = scan->reader;
	const Segment *segment = list_nth(reader->scan->segments, scan->end.segment);
	LoadedFile *file = loaded_files_find(reader->scan->mark_id, list_make1(unconstify(char *, segment->path)));
	SegmentRead *read;

	if (file->is_complete)
		return false;
	if (file->next_line != scan->end.place.line)
		scan->end.place = file->next_line == 0 ? (Place) {0} :
			segment_find(reader, open_segment(reader, scan->end.segment), (Place) {0, file->next_line, file->checksum});
	read = palloc(sizeof(SegmentRead));
	*read = (SegmentRead) {scan->end.segment, file->next_line};
	scan->reads = lappend(scan->reads, read);
	return true;
}

/* Returns true at the end of the segment, with scan->end there. */
static bool
read_segment(ChunkScan *scan)
{
	FileReader *reader = scan->reader;
	RecordStream *stream = &reader->stream;
	bool		is_incremental = reader->scan->mark_id != 0;
	Segment    *segment;
	bool		is_done;

	if (is_incremental && (scan->reads == NIL || ((SegmentRead *) llast(scan->reads))->segment != scan->end.segment) &&
		!begin_segment_read(scan))
		return true;
	segment = open_segment(reader, scan->end.segment);
	stream->next = scan->end.place.line > 0 ? scan->end.place : segment->start;
	if (scan->chunk->count == 0 || scan->end.place.line == 0)
		stream->keep_from = stream->next.offset;
	is_done = scan_segment(scan, segment);
	segment_check_read(reader, segment);
	scan->end.place = stream->next;
	if (is_incremental)
		((SegmentRead *) llast(scan->reads))->end = stream->next;
	return is_done;
}

/* Goes on from scan->end, so that it can be called again after a bad record. */
static void
scan_records(void *arg)
{
	ChunkScan  *scan = arg;
	int			count = list_length(scan->reader->scan->segments);

	while (scan->end.segment < count)
	{
		if (!read_segment(scan))
			return;
		if (++scan->end.segment < count)
			scan->end.place = (Place) {0};
	}
	scan->chunk->is_last = true;
}

static void
explain_bad_record(ChunkScan *scan, ErrorData *error)
{
	FileReader *reader = scan->reader;
	const RecordStream *stream = &reader->stream;

	field_input_explain(&reader->input, error);
	if (stream->next.offset == stream->end && scan->origins[scan->chunk->count].place.line > reader->data_start.line)
		error->detail = psprintf("%s%sIf this last line holds totals or a note, set skip_last_lines.",
								 error->detail ? error->detail : "", error->detail ? "  " : "");
	if (error->hint == NULL)
		error->hint = "Correct the line and restart the job, or raise skip_limit to have such lines "
			"left out and listed in stride.skipped_items.";
}

static void
file_read_chunk(Reader *base, Chunk *chunk)
{
	FileReader *reader = (FileReader *) base;
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	ChunkScan  *scan = palloc(sizeof(ChunkScan));
	int			level = field_input_begin(&reader->input);
	ErrorData  *error;

	*scan = (ChunkScan) {.reader = reader, .chunk = chunk, .end = reader->scan->committed};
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
		explain_bad_record(scan, error);
		chunk->bytes += ERROR_BYTES + scan->origins[chunk->count].length;
		chunk_add_unreadable(chunk, error);
	}
	AtEOXact_GUC(true, level);
	MemoryContextSwitchTo(caller);
}

/* Two instances may run at once.  The one that comes second is undone, and retried from the new place. */
static void
save_segment_reads(const FileScan *files, List *reads)
{
	foreach_ptr(SegmentRead, read, reads)
	{
		const Segment *segment = list_nth(files->segments, read->segment);
		bool		is_complete = read->segment < files->pending.segment;
		Place		place = is_complete ? read->end : files->pending.place;
		LoadedFile	file = {segment->path, place.line, place.checksum, is_complete,
		segment->status.size, segment->status.modified, path_identity(segment->path)};

		if (read->segment > files->pending.segment || place.line == 0)
			break;
		if (!loaded_file_advance(files->environment.job_id, files->mark_id, &file, read->earlier_line))
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("another execution is loading file \"%s\"", segment->path)));
	}
}

static Jsonb *
file_checkpoint(Reader *base, Chunk *chunk, int count)
{
	FileScan   *files = ((FileReader *) base)->scan;
	FilePosition *pending = &files->pending;
	ChunkScan  *scan = chunk->reader_data;

	if (scan == NULL)
		return position_to_json(*pending = files->committed);
	if (count == chunk->count)
		*pending = scan->end;
	else
		*pending = (FilePosition) {scan->origins[count].segment, scan->origins[count].place};

	/* While no record of a file has been read, its header may be corrected too. */
	if (pending->segment < list_length(files->segments) &&
		pending->place.line == ((Segment *) list_nth(files->segments, pending->segment))->start.line)
		pending->place = (Place) {0};
	save_segment_reads(files, scan->reads);
	return position_to_json(*pending);
}

static void
file_advance(Reader *base)
{
	FileScan   *files = ((FileReader *) base)->scan;

	files->committed = files->pending;
	files->met_fault = false;
}

static const char *
segment_path(const FileReader *reader, int index)
{
	return ((Segment *) list_nth(reader->scan->segments, index))->path;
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
	const char *bytes;

	origin->file = open_segment(reader, record->segment)->path;
	bytes = stream_bytes(&reader->stream, record->place.offset, record->length);
	origin->line_number = record->place.line;
	origin->raw_line = decode_for_display(reader->encoding, bytes, record->length);
	origin->locator = make_locator(reader, origin->raw_line, bytes, record->length);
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
	reader->encoding->bad_bytes = NULL;
	if (digits != NULL)
	{
		char	   *bytes = palloc(strlen(digits) / 2);

		length = (int) hex_decode(digits, strlen(digits), bytes);
		text = decode(reader->encoding, bytes, &length);
	}
	if (!reader->format->parse(reader, text, length, values, isnull))
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("record is empty")));
	file_reader_add_origin(reader, skipped->file, skipped->line_number, values, isnull);
}

static void
file_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	int			level = field_input_begin(&((FileReader *) base)->input);

	refetch_each(base, refetches, count, chunk, parse_skipped_record);
	AtEOXact_GUC(true, level);
}

static const ReaderMethods file_reader_methods = {
	.divide = file_divide,
	.seek = file_seek,
	.read = file_read_chunk,
	.checkpoint = file_checkpoint,
	.advance = file_advance,
	.describe = file_describe,
	.locate = file_locate,
	.refetch = file_refetch,
};

void
file_scan_init(FileReader *reader, const FileFormat *format, Jsonb *definition,
			   const ItemEnvironment *environment)
{
	file_reader_init(reader, format, definition, environment);
	reader->base.methods = &file_reader_methods;
	reader->scan = palloc0(sizeof(FileScan));
	reader->scan->definition = definition;
	reader->scan->environment = *environment;
	reader->scan->context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride file part", ALLOCSET_DEFAULT_SIZES);
}
