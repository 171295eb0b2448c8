/*
 * record_stream.c
 *		A file's records, each with its byte offset and line number.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "file/record_stream.h"
#include "pg_stride.h"

#define BLOCK_BYTES (64 * 1024)

void
stream_init(RecordStream *stream, int max_record_bytes)
{
	stream->file = file_create();
	stream->max_record_bytes = max_record_bytes;
	stream->capacity = BLOCK_BYTES;
	stream->buffer = palloc(stream->capacity);
}

static void
fill_buffer(RecordStream *stream, int64 offset, int64 wanted)
{
	int			size = (int) Min(wanted, stream->end - offset);

	stream->filled = 0;
	if (size > stream->capacity)
	{
		stream->buffer = repalloc(stream->buffer, size);
		stream->capacity = size;
	}
	if (file_read(stream->file, stream->buffer, size, offset) < size)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("file \"%s\" was cut short while it was being read", stream->file->path),
				 errhint("Start the job only once the file is complete.")));
	stream->buffer_offset = offset;
	stream->filled = size;
}

static bool
begins_with(const RecordStream *stream, const char *mark)
{
	return stream->filled >= (int) strlen(mark) && memcmp(stream->buffer, mark, strlen(mark)) == 0;
}

static void
pass_byte_order_mark(RecordStream *stream, int encoding)
{
	if (begins_with(stream, "\xFF\xFE") || begins_with(stream, "\xFE\xFF"))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot read file \"%s\", whose encoding is UTF-16", stream->file->path),
				 errhint("Save it as UTF-8, or convert it with iconv in a command step.")));
	if (!begins_with(stream, UTF8_BOM))
		return;
	if (encoding != PG_UTF8 && encoding != PG_SQL_ASCII)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("file \"%s\" is marked as UTF-8, not %s",
						stream->file->path, pg_encoding_to_char(encoding)),
				 errhint("Leave out the reader's \"encoding\" argument.")));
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
stream_begin(RecordStream *stream, int encoding)
{
	stream->end = file_status(stream->file).st_size;
	stream->next = (Place) {0, 1};
	fill_buffer(stream, 0, BLOCK_BYTES);
	pass_byte_order_mark(stream, encoding);
	stream->dialect.newline = find_newline(stream->buffer, stream->filled);
	stream->dialect.embeds_ascii = PG_ENCODING_IS_CLIENT_ONLY(encoding);
	stream->dialect.is_shift_jis = encoding == PG_SJIS || encoding == PG_SHIFT_JIS_2004;
}

static inline StreamResult
next_in_dialect(RecordStream *stream, const Dialect *dialect, Record *record)
{
	int64		offset = stream->next.offset;

	if (offset >= stream->end)
		return STREAM_END;
	if (offset < stream->buffer_offset || offset >= stream->buffer_offset + stream->filled)
		fill_buffer(stream, offset, BLOCK_BYTES);
	for (;;)
	{
		int			start = (int) (offset - stream->buffer_offset);
		int			available = stream->filled - start;
		bool		is_all = offset + available == stream->end;
		Split		split = split_record(dialect, stream->buffer + start, available, is_all, record);

		if (split == SPLIT_FOUND)
			break;
		if (is_all)
			return STREAM_OPEN_QUOTE;

		/* Two bytes are allowed for the line end. */
		if (available > stream->max_record_bytes + 2)
			return split == SPLIT_OPEN_QUOTE ? STREAM_OPEN_QUOTE : STREAM_TOO_LONG;
		fill_buffer(stream, offset, Max(BLOCK_BYTES, Min(2 * available, stream->max_record_bytes + 3)));
	}
	if (record->length > stream->max_record_bytes)
		return STREAM_TOO_LONG;
	stream->next.offset += record->size;
	stream->next.line += record->lines;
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

static void
skip_last_lines(RecordStream *stream, int count)
{
	bool		has_text = false;

	for (; count > 0 && stream->end > stream->next.offset; stream->end--)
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
						(long long) stream->next.line, stream->file->path),
				 stream->end - stream->next.offset > stream->max_record_bytes ?
				 errdetail("It is still open after max_record_bytes (%d).", stream->max_record_bytes) :
				 errdetail("It is still open at the end of the file."),
				 errhint("If quotes are ordinary characters in this file, set quote => ''.")));
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("record at line %lld of file \"%s\" is longer than %d bytes",
					(long long) stream->next.line, stream->file->path, stream->max_record_bytes),
			 errhint("If it is meant to be that long, raise max_record_bytes.")));
}
