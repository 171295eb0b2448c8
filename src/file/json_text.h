/*
 * json_text.h
 *		Taking apart JSON text that is known to be valid.
 */
#ifndef STRIDE_FILE_JSON_TEXT_H
#define STRIDE_FILE_JSON_TEXT_H

#define JSON_SPACE " \t\r\n"

/* The text of one value.  Its first character tells its kind. */
typedef struct JsonSpan
{
	const char *text;
	int			length;
} JsonSpan;

/* Of the value that comes next in "text". */
extern JsonSpan json_span(const char *text);

/*
 * Steps through the elements of an array, or the keys and values of an object
 * in turn.  "part" starts as zeroes.  Returns false after the last.
 */
extern bool json_next_part(JsonSpan whole, JsonSpan *part);

/* What a string stands for. */
extern char *json_span_string(JsonSpan string);

/* What a type's input function is to read for the value, or NULL for SQL's null. */
extern char *json_span_literal(JsonSpan value, Oid base_type);

#endif							/* STRIDE_FILE_JSON_TEXT_H */
