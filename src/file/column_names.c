/*
 * column_names.c
 *		Matching the names that a file uses to the declared columns.
 *
 * A closer likeness wins, so that "Price" and "Price %" can both be told apart
 * and found.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/formatting.h"

#include "file/column_names.h"

#define UTF8_NO_BREAK_SPACE "\xC2\xA0"

typedef enum Likeness
{
	SAME_BYTES,
	SAME_WORDS,					/* but for case, spaces and underscores */
	SAME_LETTERS				/* but for all punctuation too */
} Likeness;

static const char *
reduce_name(const char *name, Likeness likeness)
{
	char	   *reduced;
	char	   *out;

	if (likeness == SAME_BYTES)
		return name;
	reduced = pg_is_ascii(name) ? asc_tolower(name, strlen(name)) :
		str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
	out = reduced;
	for (const char *p = reduced; *p != '\0'; p++)
	{
		if (GetDatabaseEncoding() == PG_UTF8 && strncmp(p, UTF8_NO_BREAK_SPACE, 2) == 0)
			p++;
		else if (IS_HIGHBIT_SET(*p) || isalnum((unsigned char) *p) ||
				 (likeness == SAME_WORDS && *p != '_' && !isspace((unsigned char) *p)))
			*out++ = *p;
	}
	*out = '\0';
	return reduced;
}

/* Names that have been given to a column are NULL. */
static int
find_name(const char *wanted, const char **names, int count)
{
	int			found = NAME_MISSING;

	for (int i = 0; i < count && wanted[0] != '\0'; i++)
		if (names[i] != NULL && names[i][0] == wanted[0] && strcmp(names[i], wanted) == 0)
			found = found == NAME_MISSING ? i : NAME_AMBIGUOUS;
	if (found >= 0)
		names[found] = NULL;
	return found;
}

int
match_column_names(TupleDesc desc, char **names, int count, int *sources)
{
	const char **unused = memcpy(palloc(count * sizeof(char *)), names, count * sizeof(char *));
	int			matched = 0;

	for (int i = 0; i < desc->natts; i++)
		sources[i] = NAME_MISSING;
	for (Likeness likeness = SAME_BYTES; likeness <= SAME_LETTERS && matched < Min(desc->natts, count); likeness++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count; i++)
			if (unused[i] != NULL)
				unused[i] = reduce_name(unused[i], likeness);
		for (int i = 0; i < desc->natts; i++)
		{
			if (sources[i] != NAME_MISSING)
				continue;
			sources[i] = find_name(reduce_name(NameStr(TupleDescAttr(desc, i)->attname), likeness),
								   unused, count);
			matched += sources[i] != NAME_MISSING;
		}
	}
	return matched;
}
