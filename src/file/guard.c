/*
 * guard.c
 *		The apostrophe that csv_writer puts before some text, and csv_reader takes off.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"

#include "file/guard.h"

bool
type_is_guarded(Oid type)
{
	TYPCATEGORY category = TypeCategory(type);

	return category != TYPCATEGORY_NUMERIC && category != TYPCATEGORY_DATETIME && category != TYPCATEGORY_TIMESPAN;
}

static int
count_guards(const char *text, int length)
{
	int			count = 0;

	while (count < length && text[count] == GUARD)
		count++;
	return count;
}

/* A signed number or a lone sign is no formula, so it needs no guard. */
bool
is_formula_after_guards(const char *text, int length)
{
	int			i = count_guards(text, length);

	if (i < length && (text[i] == '\t' || text[i] == '\r'))
		return true;
	while (i < length && isspace((unsigned char) text[i]))
		i++;
	if (i == length || (text[i] != '+' && text[i] != '-'))
		return i < length && (text[i] == '=' || text[i] == '@');
	for (i++; i < length; i++)
		if (strchr(DIGITS ".,", text[i]) == NULL)
			return true;
	return false;
}

/* Quotes around a lone field are how CSV writes one empty string. */
bool
record_needs_guard(const Fields *fields)
{
	const Field *first = &fields->fields[0];
	int			guards = count_guards(first->text, first->length);

	return is_blank(first->text + guards, first->length - guards) &&
		!(fields->count == 1 && first->kind == FIELD_LITERAL) && count_filled_fields(fields) == (guards > 0);
}
