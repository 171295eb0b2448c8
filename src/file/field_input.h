/*
 * field_input.h
 *		A field's text as a value of its column's type.
 */
#ifndef STRIDE_FILE_FIELD_INPUT_H
#define STRIDE_FILE_FIELD_INPUT_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "utils/jsonb.h"

#include "file/splitter.h"

typedef enum InputKind
{
	INPUT_TEXT,					/* needs no input function */
	INPUT_NUMBER,
	INPUT_DATE,					/* with or without a time */
	INPUT_NEVER_BLANK,
	INPUT_OTHER
} InputKind;

typedef struct ColumnInput
{
	InputKind	kind;
	bool		lacks_zone;		/* a timestamp without one */
	Oid			type;
	int32		typmod;
	Oid			ioparam;
	FmgrInfo	function;
} ColumnInput;

typedef struct FieldInput
{
	TupleDesc	desc;
	ColumnInput *columns;
	const char *null_text;
	const char *date_order;		/* NULL if not given */
	bool		decimal_comma;
	const char *thousands_separator;	/* NULL if not given */
	bool		lacks_number_options;	/* the reader takes neither of those */

	/* The column in hand and its text, for an error; -1 between records. */
	int			column;
	const char *text;
} FieldInput;

extern void field_input_init(FieldInput *input, TupleDesc desc, Jsonb *definition);

/* Conversions go between these, which put the date order in force. */
extern int	field_input_begin(const FieldInput *input);
extern void field_input_end(int level);

/* A NULL field gives a null, if the type allows one. */
extern Datum field_to_value(FieldInput *input, int index, const Field *field, bool *isnull);

/* NULL if the field stands for a null. */
static inline const Field *
field_unless_null(const FieldInput *input, const Field *field)
{
	return !field->was_quoted && field->text[0] == input->null_text[0] &&
		strcmp(field->text, input->null_text) == 0 ? NULL : field;
}

/* Adds to an error the column in hand, and the option that might cure it. */
extern void field_input_explain(FieldInput *input, ErrorData *error);

#endif							/* STRIDE_FILE_FIELD_INPUT_H */
