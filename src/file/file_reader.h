/*
 * file_reader.h
 *		The common part of readers of files.
 */
#ifndef STRIDE_FILE_FILE_READER_H
#define STRIDE_FILE_FILE_READER_H

#include "file/decoder.h"
#include "file/field_input.h"
#include "file/record_stream.h"
#include "reader/reader.h"

typedef struct FileReader FileReader;

typedef struct FileFormat
{
	/*
	 * Optional.  Learns how the file just opened is laid out, and moves the
	 * stream to its first record of data.  What it allocates goes at once.
	 */
	void		(*examine) (FileReader *reader);

	/*
	 * Makes values of a record's text, which is in the server's encoding and
	 * not terminated.  Returns false for an empty row.  Its errors give their
	 * advice as a detail, since the record of a skip has no hint.
	 */
	bool		(*parse) (FileReader *reader, const char *text, int length,
						  Datum *values, bool *isnull);

	/* Optional.  These keep what examine() learned, for a record that outlives its file. */
	Jsonb	   *(*save_layout) (FileReader *reader);
	void		(*restore_layout) (FileReader *reader, Jsonb *layout);
} FileFormat;

/* A stretch of one file.  A part's bounds are a list of these. */
typedef struct Segment
{
	Jsonb	   *fingerprint;
	Place		from;			/* offset 0 for the start of the data */
	int64		to;				/* 0 for its end */
} Segment;

typedef struct FilePosition
{
	int			segment;
	Place		place;			/* offset 0 for the start of the segment */
} FilePosition;

struct FileReader
{
	Reader		base;
	const FileFormat *format;
	char	   *path;
	char	   *pattern;
	bool		missing_ok;
	int			skip_lines;
	int			skip_last_lines;

	RecordStream stream;
	Decoder		decoder;
	FieldInput	input;

	MemoryContext part_context;
	List	   *segments;
	int			open_segment;	/* the one that the stream is on, or -1 */
	Place		data_start;		/* of the stream's file */
	FilePosition committed;
	FilePosition pending;
	bool		met_fault;		/* a read from "committed" has stopped at one */
};

extern const ReaderMethods csv_reader_methods;
extern const ReaderMethods fixed_width_reader_methods;
extern const ReaderMethods jsonl_reader_methods;

/* "reader" is zeroed. */
extern void file_reader_init(FileReader *reader, const FileFormat *format, Jsonb *definition,
							 const ItemEnvironment *environment);

/* Puts the stream at the first record of data in the file just opened. */
extern void file_reader_begin_file(FileReader *reader);

#endif							/* STRIDE_FILE_FILE_READER_H */
