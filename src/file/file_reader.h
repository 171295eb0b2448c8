/*
 * file_reader.h
 *		What the readers of all formats have: their options, and one open file.
 */
#ifndef STRIDE_FILE_FILE_READER_H
#define STRIDE_FILE_FILE_READER_H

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
	 * Makes values of a record's text, as decode() returned it.  Returns false
	 * for an empty row.  Its errors give their advice as a detail, since the
	 * record of a skip has no hint.
	 */
	bool		(*parse) (FileReader *reader, const char *text, int length,
						  Datum *values, bool *isnull);

	/*
	 * Optional, in place of examine().  Marks the columns that the file names,
	 * and refuses any other name.
	 */
	void		(*survey) (FileReader *reader, bool *is_named);

	/* Optional.  These keep what examine() learned, for a record that outlives its file. */
	Jsonb	   *(*save_layout) (FileReader *reader);
	void		(*restore_layout) (FileReader *reader, Jsonb *layout);
} FileFormat;

struct FileReader
{
	Reader		base;
	const FileFormat *format;
	char	   *path;
	char	   *pattern;
	bool		missing_ok;
	bool		is_incremental;
	int64		min_age_ms;
	int			skip_lines;
	int			skip_last_lines;
	const char *whole_table;	/* if set, each field of the file must be a column of it */
	bool		is_surveying;	/* then the columns are all of that table's */

	/* The items have the columns of "input", and then the file's name and the line's number, if wanted. */
	int			file_column;	/* -1 if not wanted */

	Encoding   *encoding;
	FieldInput	input;
	FieldInput	origin_input;

	RecordStream stream;
	Place		data_start;		/* of the open file */
	bool		is_ready;		/* that file has passed its checks */
	FileStatus	status;			/* of it, as it was opened */
	bool		is_corrected;	/* it is not as it was when the step began */

	struct FileScan *scan;
};

/* In file_scan.c: makes a working Reader of a zeroed FileReader. */
extern void file_scan_init(FileReader *reader, const FileFormat *format, Jsonb *definition,
						   const ItemEnvironment *environment);

/* The part of that which reads the options. */
extern void file_reader_init(FileReader *reader, const FileFormat *format, Jsonb *definition,
							 const ItemEnvironment *environment);

/* Opens a file, and puts the stream at its first record of data. */
extern void file_reader_open_file(FileReader *reader, const char *path);

/* Marks the columns that a file names. */
extern void file_reader_survey(FileReader *reader, const char *path, bool *is_named);
pg_noreturn extern void report_surplus_name(const FileReader *reader, const char *name, const char *detail);

/* Fills in the columns for the file's name and the line's number. */
extern void file_reader_add_origin(FileReader *reader, const char *path, int64 line, Datum *values, bool *isnull);

#endif							/* STRIDE_FILE_FILE_READER_H */
