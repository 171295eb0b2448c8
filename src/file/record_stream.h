/*
 * record_stream.h
 *		A file's records, each with its byte offset and line number.
 */
#ifndef STRIDE_FILE_RECORD_STREAM_H
#define STRIDE_FILE_RECORD_STREAM_H

#include "file/open_file.h"
#include "file/splitter.h"

typedef struct Place
{
	int64		offset;
	int64		line;			/* counted from 1 */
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
	OpenFile   *file;
	Dialect		dialect;
	int			max_record_bytes;
	Place		next;			/* may be set to the start of any record */
	int64		end;

	char	   *buffer;
	int			capacity;
	int			filled;
	int64		buffer_offset;
} RecordStream;

extern void stream_init(RecordStream *stream, int max_record_bytes);

/* Starts on the file just opened: passes a byte-order mark, and learns its line ends. */
extern void stream_begin(RecordStream *stream, int encoding);

/* Leaves out lines at the start, and lines that are not blank at the end. */
extern void stream_skip_lines(RecordStream *stream, int first, int last);

/* The record is valid until the next call. */
extern StreamResult stream_next(RecordStream *stream, Record *record);

/* The same, with quotes taken for ordinary characters; false at the end. */
extern bool stream_next_line(RecordStream *stream, Record *line);

pg_noreturn extern void stream_report(const RecordStream *stream, StreamResult fault);

#endif							/* STRIDE_FILE_RECORD_STREAM_H */
