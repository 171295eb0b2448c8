/*
 * splitter.h
 *		Cutting bytes into records, and a CSV record into fields.
 */
#ifndef STRIDE_FILE_SPLITTER_H
#define STRIDE_FILE_SPLITTER_H

#include "lib/stringinfo.h"
#include "utils/jsonb.h"

#define UTF8_BOM	"\xEF\xBB\xBF"
#define DIGITS		"0123456789"

/* The characters that give a file its shape.  They are ASCII. */
typedef struct Dialect
{
	char		newline;		/* the last byte of a line */
	char		delimiter;		/* 0 if not yet known */
	char		quote;			/* 0 if there is no quoting */
	char		escape;

	/* The escape works on any character, in quotes or not; in COPY it does not. */
	bool		escapes_all;

	/* The second byte of a character may look like ASCII, as in Shift JIS. */
	bool		embeds_ascii;
	bool		is_shift_jis;	/* which also has single bytes above ASCII */
} Dialect;

/* Sets what the arguments of a CSV reader or writer say. */
extern void read_dialect_options(Dialect *dialect, Jsonb *definition);

typedef enum RecordSearch
{
	RECORD_FOUND,
	RECORD_NO_LINE_END,
	RECORD_OPEN_QUOTE
} RecordSearch;

typedef struct Record
{
	const char *data;			/* not terminated */
	int			length;			/* without its line end */
	int			size;			/* with it */
	int			lines;
} Record;

/* Finds the first record of the bytes.  "is_all" says that nothing follows them. */
extern RecordSearch find_record(const Dialect *dialect, const char *data, int size, bool is_all, Record *record);

typedef enum FieldKind
{
	FIELD_BARE,
	FIELD_LITERAL,				/* quoted or escaped, so neither null nor padded */
	FIELD_NULL,					/* \N */

	/* These matter only if a column takes the field. */
	FIELD_AFTER_QUOTE,			/* text follows its closing quote */
	FIELD_BAD_ESCAPE
} FieldKind;

typedef struct Field
{
	char	   *text;			/* terminated */
	int			length;
	FieldKind	kind;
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
 * field in question, if a quote is not closed.
 */
extern bool split_fields(const Dialect *dialect, const char *text, int length, Fields *fields);

/* Cuts the spaces off both ends of a bare field.  Returns whether there were any. */
extern bool field_trim(Field *field);

static inline int
count_digits(const char *text)
{
	int			count = 0;

	while (text[count] >= '0' && text[count] <= '9')
		count++;
	return count;
}

extern bool is_blank(const char *text, int length);
extern int	count_filled_fields(const Fields *fields);

#endif							/* STRIDE_FILE_SPLITTER_H */
