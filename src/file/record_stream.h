/*
 * record_stream.h
 *		A file's records, each with its place.
 */
#ifndef STRIDE_FILE_RECORD_STREAM_H
#define STRIDE_FILE_RECORD_STREAM_H

#include "file/byte_source.h"
#include "file/splitter.h"

typedef struct Place
{
	int64		offset;			/* in the file's text */
	int64		line;			/* counted from 1 */
	pg_crc32c	checksum;		/* of the records passed since it was 0 */
} Place;

typedef enum StreamResult
{
	STREAM_RECORD,
	STREAM_END,

	/* After these, nobody can tell where the next record begins. */
	STREAM_OPEN_QUOTE,
	STREAM_TOO_LONG
} StreamResult;

typedef struct RecordStream
{
	ByteSource	source;
	Dialect		dialect;
	int			max_record_bytes;
	Place		next;			/* may be set to the start of any record */
	int64		end;			/* PG_INT64_MAX until it is known */

	/* Text from here on may be asked for again, so it is kept if going back is slow. */
	int64		keep_from;

	char	   *buffer;
	int			capacity;
	int			filled;
	int64		buffer_offset;
} RecordStream;

/* The source is set up apart. */
extern void stream_init(RecordStream *stream, int max_record_bytes);

/* Opens a file, passes its byte-order mark, and learns its line ends. */
extern void stream_open(RecordStream *stream, const char *path);

static inline const char *
stream_path(const RecordStream *stream)
{
	return stream->source.file->path;
}

/* Leaves out lines at the start, and lines that are not blank at the end. */
extern void stream_skip_lines(RecordStream *stream, int first, int last);

/* The record is valid until the next call. */
extern StreamResult stream_next(RecordStream *stream, Record *record);

/* The same, with quotes taken for ordinary characters; false at the end. */
extern bool stream_next_line(RecordStream *stream, Record *line);

/* Passes the records that start before both the offset and the line.  Returns what else stopped it, if anything. */
extern StreamResult stream_pass_to(RecordStream *stream, Place limit);

/* Passes the records that start before a line, as far as there are any.  A fault is an error. */
extern void stream_pass_lines(RecordStream *stream, int64 line);

/* The text of a record that was passed; valid until the next call. */
extern const char *stream_bytes(RecordStream *stream, int64 offset, int length);

pg_noreturn extern void stream_report(const RecordStream *stream, StreamResult fault);

#endif							/* STRIDE_FILE_RECORD_STREAM_H */
