/*
 * field_input.h
 *		A field's text as a value of its column's type.
 */
#ifndef STRIDE_FILE_FIELD_INPUT_H
#define STRIDE_FILE_FIELD_INPUT_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "file/splitter.h"

/* Reads a type's plainest form.  Returns false, and raises no error, for any other text. */
typedef bool (*PlainInput) (const char *text, int32 typmod, Datum *value);

/* NULL if the type has none. */
extern PlainInput plain_input_for(Oid type);

typedef enum InputKind
{
	INPUT_TEXT,					/* needs no input function */
	INPUT_INTEGER,
	INPUT_NUMBER,
	INPUT_DATE,					/* a date, a time or both */
	INPUT_NEVER_BLANK,
	INPUT_OTHER
} InputKind;

typedef struct ColumnInput
{
	InputKind	kind;
	bool		holds_dates;	/* in an array, a range or a row */
	Oid			type;
	Oid			base_type;
	int32		typmod;
	PlainInput	read_plain;		/* may be NULL */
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
	bool		has_text_options;	/* the reader takes those two, and null_text */

	/* The column in hand and its text, for an error; -1 between records. */
	int			column;
	const char *text;
} FieldInput;

extern void field_input_init(FieldInput *input, TupleDesc desc, Jsonb *definition);

/* Puts the date order in force for the conversions that follow.  Returns the level for AtEOXact_GUC(). */
extern int	field_input_begin(const FieldInput *input);

/* The general case of field_to_value(). */
extern Datum convert_field(FieldInput *input, int index, const Field *field, bool *isnull);

/* A NULL field gives a null, if the type allows one. */
static inline Datum
field_to_value(FieldInput *input, int index, const Field *field, bool *isnull)
{
	const ColumnInput *column = &input->columns[index];
	Datum		value;

	*isnull = false;
	if (field != NULL && column->kind == INPUT_TEXT)
		return PointerGetDatum(cstring_to_text_with_len(field->text, field->length));
	if (field != NULL && column->read_plain != NULL && column->read_plain(field->text, column->typmod, &value))
		return value;
	return convert_field(input, index, field, isnull);
}

/* NULL if the field stands for a null. */
static inline const Field *
field_unless_null(const FieldInput *input, const Field *field)
{
	if (field->kind != FIELD_BARE)
		return field->kind == FIELD_NULL ? NULL : field;
	return field->text[0] == input->null_text[0] && strcmp(field->text, input->null_text) == 0 ? NULL : field;
}

/* Adds to an error the column in hand, and the option that might cure it. */
extern void field_input_explain(FieldInput *input, ErrorData *error);

#endif							/* STRIDE_FILE_FIELD_INPUT_H */
