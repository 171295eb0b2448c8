/*
 * csv_layout.h
 *		Learning a CSV file's delimiter, header and column order from its first lines.
 */
#ifndef STRIDE_FILE_CSV_LAYOUT_H
#define STRIDE_FILE_CSV_LAYOUT_H

#include "file/file_reader.h"

typedef struct CsvLayout
{
	int			width;			/* fields in a record */
	int		   *sources;		/* each column's field */
	bool		ends_in_delimiter;	/* the last field must be empty */
	bool		is_padded;		/* header and data have spaces around their fields */
	bool		is_raw;			/* no text is guarded */
} CsvLayout;

/*
 * These set the stream's delimiter to one of "delimiters", and leave the
 * stream at the first record of data.  "fields" is room to work in.
 */
extern void csv_layout_from_header(FileReader *reader, const char *delimiters, Fields *fields,
								   CsvLayout *layout);
extern void csv_layout_from_data(FileReader *reader, const char *delimiters, Fields *fields,
								 CsvLayout *layout);

/* As FileFormat's survey(). */
extern void csv_layout_survey(FileReader *reader, const char *delimiters, Fields *fields, CsvLayout *layout,
							  bool *is_named);

/* Passes a line such as "sep=;", which is meant for spreadsheets, and returns its delimiter; or else 0. */
extern char csv_declared_delimiter(RecordStream *stream);

#endif							/* STRIDE_FILE_CSV_LAYOUT_H */
