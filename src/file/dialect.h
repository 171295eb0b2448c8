/*
 * dialect.h
 *		The characters that give a file its shape.
 */
#ifndef STRIDE_FILE_DIALECT_H
#define STRIDE_FILE_DIALECT_H

#define UTF8_BOM	"\xEF\xBB\xBF"
#define DIGITS		"0123456789"

/* The characters are ASCII. */
typedef struct Dialect
{
	char		newline;		/* the last byte of a line */
	char		delimiter;		/* 0 if not yet known */
	char		quote;			/* 0 if there is no quoting */
	char		escape;

	/* The second byte of a character may look like ASCII, as in Shift JIS. */
	bool		embeds_ascii;
	bool		is_shift_jis;	/* which also has single bytes above ASCII */
} Dialect;

#endif							/* STRIDE_FILE_DIALECT_H */
