/*
 * guard.h
 *		The apostrophe that csv_writer puts before some text, and csv_reader takes off.
 *
 * It guards text that a spreadsheet would run, and a record with nothing in it,
 * which readers pass over.  What would look guarded gets one more, so that
 * taking one off always gives back the original.
 */
#ifndef STRIDE_FILE_GUARD_H
#define STRIDE_FILE_GUARD_H

#include "file/splitter.h"

#define GUARD '\''

/* Numbers, dates and intervals are never formulas. */
extern bool type_is_guarded(Oid type);

extern bool is_formula_after_guards(const char *text, int length);

static inline bool
text_needs_guard(const char *text, int length)
{
	return length > 0 && (unsigned char) text[0] <= '@' && is_formula_after_guards(text, length);
}

/* Is it empty, but for guards before its first field? */
extern bool record_needs_guard(const Fields *fields);

static inline void
unguard_field(Field *field)
{
	if (field->text[0] == GUARD && text_needs_guard(field->text, field->length))
	{
		field->text++;
		field->length--;
	}
}

#endif							/* STRIDE_FILE_GUARD_H */
