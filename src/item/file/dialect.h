/*
 * dialect.h
 *		The characters that give a file its shape, and the options that set them.
 */
#ifndef STRIDE_DIALECT_H
#define STRIDE_DIALECT_H

#include "utils/jsonb.h"

#include "compat.h"

#define UTF8_BOM "\xEF\xBB\xBF"

/* The characters are ASCII. */
typedef struct Dialect
{
	char		newline;		/* the last byte of a line */
	char		delimiter;		/* 0 if not yet known */
	char		quote;			/* 0 if there is no quoting */
	char		escape;

	/* The second byte of a character may look like ASCII, as in Shift JIS. */
	bool		embeds_ascii;
} Dialect;

extern void dialect_set_csv_options(Dialect *dialect, Jsonb *definition);
extern int	encoding_option(Jsonb *definition);
extern int64 integer_option(Jsonb *definition, const char *name, int64 absent, int64 min, int64 max);

/* "requirement" completes the sentence, as in "must be positive". */
pg_noreturn extern void report_invalid_option(const char *name, const char *requirement);

#endif							/* STRIDE_DIALECT_H */
