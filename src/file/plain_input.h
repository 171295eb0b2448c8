/*
 * plain_input.h
 *		Quick input of the commonest types in their plainest form.
 */
#ifndef STRIDE_FILE_PLAIN_INPUT_H
#define STRIDE_FILE_PLAIN_INPUT_H

/* Returns false, and raises no error, for text that is not of that form. */
typedef bool (*PlainInput) (const char *text, int32 typmod, Datum *value);

/* NULL if the type has none. */
extern PlainInput plain_input_for(Oid type);

#endif							/* STRIDE_FILE_PLAIN_INPUT_H */
