/*
 * record_stream.c
 *		A file's records, each with its place.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "file/record_stream.h"
#include "pg_stride.h"

#define BLOCK_BYTES		(64 * 1024)
#define COUNT_STRIDE	64

/* Text is kept for a chunk up to this size, which only a long run of blank lines can exceed. */
#define MAX_KEPT_BYTES (48 * 1024 * 1024)

/* The first bytes of files that cannot be read as text without another option. */
static const struct
{
	const char *mark;
	const char *kind;
	const char *hint;
}			magic_bytes[] = {
	{"\xFF\xFE", "in UTF-16", "Set encoding => 'UTF-16'."},
	{"\xFE\xFF", "in UTF-16", "Set encoding => 'UTF-16'."},
	{"\x1F\x8B", "compressed with gzip", "Set compression => 'gzip', or give it a name that ends in .gz."},
	{"\x28\xB5\x2F\xFD", "compressed with zstd", "Set compression => 'zstd', or give it a name that ends in .zst."},
	{"PK\x03\x04", "a ZIP archive or a workbook", "Unpack it, or save the sheet as CSV."},
};

void
stream_init(RecordStream *stream, int max_record_bytes)
{
	stream->max_record_bytes = max_record_bytes;
	stream->capacity = 2 * BLOCK_BYTES;
	stream->buffer = palloc(stream->capacity);
}

/* "offset" is in the buffer, or at its end.  What lies before it goes, unless it is to be kept. */
static void
make_room(RecordStream *stream, int64 offset, int size)
{
	bool		keeps = !source_is_direct(&stream->source) && stream->keep_from >= stream->buffer_offset &&
		stream->keep_from < offset && offset - stream->keep_from <= MAX_KEPT_BYTES;
	int			dropped = (int) ((keeps ? stream->keep_from : offset) - stream->buffer_offset);
	int			needed;

	stream->filled -= dropped;
	stream->buffer_offset += dropped;
	memmove(stream->buffer, stream->buffer + dropped, stream->filled);
	needed = (int) (offset - stream->buffer_offset) + size;
	if (needed > stream->capacity)
	{
		stream->buffer = repalloc(stream->buffer, needed + needed / 2);
		stream->capacity = needed + needed / 2;
	}
}

/* Brings so many bytes from an offset into the buffer, or all up to the end. */
static void
fill_buffer(RecordStream *stream, int64 offset, int wanted)
{
	int			size = (int) Min(wanted, stream->end - offset);
	int64		from;
	int			missing;
	int			count;

	if (offset < stream->buffer_offset || offset > stream->buffer_offset + stream->filled)
	{
		stream->buffer_offset = offset;
		stream->filled = 0;
	}
	from = stream->buffer_offset + stream->filled;
	if ((missing = (int) (offset + size - from)) <= 0)
		return;
	if (stream->filled + missing > stream->capacity)
		make_room(stream, offset, size);
	count = source_read(&stream->source, stream->buffer + stream->filled, missing, from);
	if (count < missing && stream->end != PG_INT64_MAX)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("file \"%s\" was cut short while it was being read", stream_path(stream)),
				 errhint("Start the job only once the file is complete.")));
	stream->filled += count;
	if (count < missing)
		stream->end = from + count;
}

const char *
stream_bytes(RecordStream *stream, int64 offset, int length)
{
	fill_buffer(stream, offset, length);
	return stream->buffer + (offset - stream->buffer_offset);
}

static bool
begins_with(const RecordStream *stream, const char *mark)
{
	return stream->filled >= (int) strlen(mark) && memcmp(stream->buffer, mark, strlen(mark)) == 0;
}

static void
pass_byte_order_mark(RecordStream *stream)
{
	const Encoding *encoding = stream->source.encoding;

	for (int i = 0; i < (int) lengthof(magic_bytes) && !encoding->uses_iconv; i++)
		if (begins_with(stream, magic_bytes[i].mark))
			ereport(ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg("file \"%s\" is %s", stream_path(stream), magic_bytes[i].kind),
					 errhint("%s", magic_bytes[i].hint)));
	if (!begins_with(stream, UTF8_BOM))
		return;
	if (encoding->id != PG_UTF8 && encoding->id != PG_SQL_ASCII)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("file \"%s\" is marked as UTF-8, not %s", stream_path(stream), encoding->name),
				 errhint("Leave out the \"encoding\" argument.")));
	stream->next.offset = strlen(UTF8_BOM);
}

/* Lines end in a carriage return if the first does, and most of the others. */
static char
find_newline(const char *data, int size)
{
	int			returns = 0;
	int			feeds = 0;

	for (int i = 0; i < size && (feeds == 0 || returns > 0); i++)
	{
		if (data[i] == '\n')
			feeds++;
		else if (data[i] == '\r' && (i + 1 == size || (data[i + 1] != '\n' && data[i + 1] != '\r')))
			returns++;
	}
	return returns > feeds && (size < BLOCK_BYTES || returns > 1) ? '\r' : '\n';
}

void
stream_open(RecordStream *stream, const char *path)
{
	int			encoding = stream->source.encoding->id;

	source_open(&stream->source, path);
	stream->end = source_is_direct(&stream->source) ? source_size(&stream->source) : PG_INT64_MAX;
	stream->next = (Place) {0, 1};
	stream->buffer_offset = stream->keep_from = stream->filled = 0;
	fill_buffer(stream, 0, BLOCK_BYTES);
	pass_byte_order_mark(stream);
	stream->dialect.newline = find_newline(stream->buffer, stream->filled);
	stream->dialect.embeds_ascii = PG_ENCODING_IS_CLIENT_ONLY(encoding);
	stream->dialect.is_shift_jis = encoding == PG_SJIS || encoding == PG_SHIFT_JIS_2004;
}

static inline StreamResult
next_in_dialect(RecordStream *stream, const Dialect *dialect, Record *record)
{
	int64		offset = stream->next.offset;

	if (offset < stream->buffer_offset || offset >= stream->buffer_offset + stream->filled)
		fill_buffer(stream, offset, BLOCK_BYTES);
	if (offset >= stream->end)
		return STREAM_END;
	for (;;)
	{
		int			start = (int) (offset - stream->buffer_offset);
		int			available = stream->filled - start;
		bool		is_all = offset + available == stream->end;
		RecordSearch found = find_record(dialect, stream->buffer + start, available, is_all, record);

		if (found == RECORD_FOUND)
			break;
		if (is_all)
			return STREAM_OPEN_QUOTE;

		/* Two bytes are allowed for the line end. */
		if (available > stream->max_record_bytes + 2)
			return found == RECORD_OPEN_QUOTE ? STREAM_OPEN_QUOTE : STREAM_TOO_LONG;
		fill_buffer(stream, offset, Max(BLOCK_BYTES, Min(2 * available, stream->max_record_bytes + 3)));
	}
	if (record->length > stream->max_record_bytes)
		return STREAM_TOO_LONG;
	stream->next.offset += record->size;
	stream->next.line += record->lines;
	COMP_CRC32C(stream->next.checksum, record->data, record->size);
	return STREAM_RECORD;
}

StreamResult
stream_next(RecordStream *stream, Record *record)
{
	return next_in_dialect(stream, &stream->dialect, record);
}

bool
stream_next_line(RecordStream *stream, Record *line)
{
	Dialect		plain = {.newline = stream->dialect.newline};
	StreamResult result = next_in_dialect(stream, &plain, line);

	if (result != STREAM_RECORD && result != STREAM_END)
		stream_report(stream, result);
	return result == STREAM_RECORD;
}

/* The inner loop has a fixed length so that the compiler vectorizes it. */
static int
count_byte(const char *data, int size, char byte)
{
	int			count = 0;

	for (; size >= COUNT_STRIDE; size -= COUNT_STRIDE, data += COUNT_STRIDE)
	{
		uint8		found = 0;

		for (int i = 0; i < COUNT_STRIDE; i++)
			found += data[i] == byte;
		count += found;
	}
	while (size > 0)
		count += data[--size] == byte;
	return count;
}

/* Up to the first quote, each line in the buffer is a record, so they can be passed all at once. */
static void
pass_unquoted_lines(RecordStream *stream, Place limit)
{
	const Dialect *dialect = &stream->dialect;
	const char *start = stream->buffer + (stream->next.offset - stream->buffer_offset);
	int64		bytes = Min(stream->buffer_offset + stream->filled, limit.offset) - stream->next.offset;

	/* A line has at least one byte, so this many cannot go past the limit's line. */
	int			size = (int) Min(bytes, limit.line - stream->next.line);
	const char *quote;

	if (size <= 0 || dialect->escapes_all)
		return;
	if (dialect->quote != '\0' && (quote = memchr(start, dialect->quote, size)) != NULL)
		size = (int) (quote - start);
	while (size > 0 && start[size - 1] != dialect->newline)
		size--;
	stream->next.offset += size;
	stream->next.line += count_byte(start, size, dialect->newline);
	COMP_CRC32C(stream->next.checksum, start, size);
}

StreamResult
stream_pass_to(RecordStream *stream, Place limit)
{
	stream->keep_from = PG_INT64_MAX;
	while (stream->next.line < limit.line && stream->next.offset < limit.offset)
	{
		Record		record;
		StreamResult result = stream_next(stream, &record);

		if (result != STREAM_RECORD)
			return result;
		pass_unquoted_lines(stream, limit);
	}
	return STREAM_RECORD;
}

void
stream_pass_lines(RecordStream *stream, int64 line)
{
	StreamResult result = stream_pass_to(stream, (Place) {PG_INT64_MAX, line});

	if (result != STREAM_RECORD && result != STREAM_END)
		stream_report(stream, result);
}

static void
skip_last_lines(RecordStream *stream, int count)
{
	bool		has_text = false;

	for (stream->end = source_size(&stream->source); count > 0 && stream->end > stream->next.offset; stream->end--)
	{
		char		last;

		if (stream->end <= stream->buffer_offset || stream->end > stream->buffer_offset + stream->filled)
			fill_buffer(stream, Max(stream->end - BLOCK_BYTES, 0), BLOCK_BYTES);
		last = stream->buffer[stream->end - 1 - stream->buffer_offset];
		if (last != stream->dialect.newline)
			has_text |= !isspace((unsigned char) last);
		else if (has_text && --count == 0)
			break;
		else
			has_text = false;
	}
	stream->filled = 0;
}

void
stream_skip_lines(RecordStream *stream, int first, int last)
{
	Record		line;

	while (first > 0 && stream_next_line(stream, &line))
		first--;
	if (last > 0)
		skip_last_lines(stream, last);
}

void
stream_report(const RecordStream *stream, StreamResult fault)
{
	if (fault == STREAM_OPEN_QUOTE)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("unclosed quote in the record that starts at line %lld of file \"%s\"",
						(long long) stream->next.line, stream_path(stream)),
				 stream->end - stream->next.offset > stream->max_record_bytes ?
				 errdetail("It is still open after max_record_bytes (%d).", stream->max_record_bytes) :
				 errdetail("It is still open at the end of the file."),
				 errhint("If quotes are ordinary characters in this file, set quote => ''.")));
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("record at line %lld of file \"%s\" is longer than %d bytes",
					(long long) stream->next.line, stream_path(stream), stream->max_record_bytes),
			 errhint("If it is meant to be that long, raise max_record_bytes.")));
}
