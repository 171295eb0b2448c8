/*
 * splitter.h
 *		Cutting bytes into records, and a CSV record into fields.
 */
#ifndef STRIDE_FILE_SPLITTER_H
#define STRIDE_FILE_SPLITTER_H

#include "lib/stringinfo.h"

#include "file/dialect.h"

typedef enum Split
{
	SPLIT_FOUND,
	SPLIT_NO_LINE_END,
	SPLIT_OPEN_QUOTE
} Split;

typedef struct Record
{
	const char *data;			/* not terminated */
	int			length;			/* without its line end */
	int			size;			/* with it */
	int			lines;
} Record;

/* Finds the first record of the bytes.  "is_all" says that nothing follows them. */
extern Split split_record(const Dialect *dialect, const char *data, int size, bool is_all,
						  Record *record);

typedef struct Field
{
	char	   *text;			/* terminated */
	int			length;
	bool		was_quoted;
} Field;

typedef struct Fields
{
	Field	   *fields;			/* the first MAX_FIELDS */
	int			count;
	StringInfoData storage;
} Fields;

#define MAX_FIELDS 16384

extern void fields_init(Fields *fields);

/*
 * "text" is in the server's encoding.  Returns false, with "count" at the
 * field in question, if a quoted field does not end at a closing quote.
 */
extern bool split_fields(const Dialect *dialect, const char *text, int length, Fields *fields);

/* Cuts the spaces off both ends, unless it was quoted.  Returns whether there were any. */
extern bool field_trim(Field *field);
extern bool is_blank(const char *text, int length);

#endif							/* STRIDE_FILE_SPLITTER_H */
