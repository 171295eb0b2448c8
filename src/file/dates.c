/*
 * dates.c
 *		Refusing dates and times that the server would guess at, or change.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "file/dates.h"
#include "file/splitter.h"

/* "text" is at a date's first number, which is too short to be a whole year. */
static bool
order_matters(const char *text)
{
	const char *second = text + count_digits(text);
	int			digits;

	/* Either the month is a number too, after any punctuation, as in 03/04/2026, ... */
	while (*second != ':' && (ispunct((unsigned char) *second) || isspace((unsigned char) *second)))
		second++;
	digits = count_digits(second);
	if (digits > 0 && digits <= 2 && second[digits] != ':')
		return true;

	/* ... or it is a name, and only a year of four digits settles the rest. */
	for (; *text != '\0'; text += Max(count_digits(text), 1))
		if (count_digits(text) == 4 && text[-1] != '+' && text[-1] != '.')
			return false;
	return true;
}

/*
 * 13/04/2026 is refused like 03/04/2026, or only some of a file's dates would
 * load.  Six digits need date_order too, since they may be some count, not YYMMDD.
 */
void
check_date_is_plain(const char *text, const char *date_order)
{
	const char *first = text + strcspn(text, DIGITS);
	int			digits = count_digits(first);

	if (digits == 0 || digits == 4 || digits == 8 || (digits > 4 && first[digits] == '-'))
		return;
	if (digits > 2 && !(digits == 6 && date_order && pg_strcasecmp(date_order, "YMD") == 0))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("date \"%s\" is ambiguous", text),
				 errdetail("For YYMMDD, set date_order => 'YMD'.  Read any other form as text or a "
						   "number, and convert it in the processor.")));
	if (date_order == NULL && order_matters(first))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("date \"%s\" is ambiguous without date_order", text),
				 errdetail("Set the reader's date_order to 'DMY', 'MDY' or 'YMD'.")));
}

/* Is this field of a date or time, as ParseDateTime() gives it, a zone other than UTC? */
static bool
is_other_zone(char *field, int type)
{
	char	   *word = pnstrdup(field, strspn(field, "abcdefghijklmnopqrstuvwxyz"));
	const char *offset = field + count_digits(field);
	int			value;

	if (strcmp(word, "z") == 0 || strcmp(word, "utc") == 0 || strcmp(word, "gmt") == 0 || type == DTK_TZ)
		return strpbrk(field, "123456789") != NULL;
	if (word[0] != '\0')
		return DecodeSpecial(0, word, &value) == UNKNOWN_FIELD;

	/* A time without colons keeps a negative offset in its own field, as in 103000-05. */
	return offset >= field + 4 && *offset == '-' && offset[1 + count_digits(offset + 1)] == '\0' &&
		count_digits(offset + 1) % 2 == 0 && strpbrk(offset, "123456789") != NULL;
}

void
refuse_time_zone(const char *text, Oid type)
{
	const char *name = type == TIMEOID ? "time" : "timestamp";
	char		buffer[MAXDATELEN + MAXDATEFIELDS];
	char	   *fields[MAXDATEFIELDS];
	int			types[MAXDATEFIELDS];
	int			count;

	/* Within an array, it may be the word NULL. */
	if (strpbrk(text, DIGITS) == NULL ||
		ParseDateTime(text, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &count) != 0)
		return;
	for (int i = 0; i < count; i++)
		if (is_other_zone(fields[i], types[i]))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
					 errmsg("time \"%s\" has an offset from UTC, which type %s would lose", text, name),
					 errdetail("Declare the column as %stz.", name)));
}

/* The types of its parts: of each field in turn, or the one type of all.  NIL if it has none. */
static List *
part_types(Oid type)
{
	List	   *types = NIL;
	TupleDesc	desc;

	if (type_is_array(type))
		return list_make1_oid(get_element_type(type));
	if (type_is_range(type) || type_is_multirange(type))
		return list_make1_oid(get_range_subtype(type_is_range(type) ? type : get_multirange_range(type)));
	if (get_typtype(type) != TYPTYPE_COMPOSITE)
		return NIL;
	desc = lookup_rowtype_tupdesc(type, -1);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			types = lappend_oid(types, TupleDescAttr(desc, i)->atttypid);
	ReleaseTupleDesc(desc);
	return types;
}

static bool
is_date_type(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

bool
type_holds_dates(Oid type)
{
	ListCell   *cell;

	check_stack_depth();
	foreach(cell, part_types(getBaseType(type)))
	{
		Oid			part = getBaseType(lfirst_oid(cell));

		if (is_date_type(part) || part == TIMEOID || type_holds_dates(part))
			return true;
	}
	return false;
}

/* Arrays, ranges and rows quote their parts alike.  Returns the place of the mark that ends this one. */
static const char *
read_part(const char *p, const char *marks, StringInfo part)
{
	bool		in_quotes = false;

	resetStringInfo(part);
	for (; *p != '\0' && (in_quotes || strchr(marks, *p) == NULL); p++)
	{
		if (p[1] != '\0' && (*p == '\\' || (in_quotes && *p == '"' && p[1] == '"')))
			appendStringInfoChar(part, *++p);
		else if (*p == '"')
			in_quotes = !in_quotes;
		else
			appendStringInfoChar(part, *p);
	}
	return p;
}

void
check_dates_within(const char *text, Oid type, const char *date_order)
{
	List	   *types = part_types(type = getBaseType(type));
	bool		is_row = type_is_rowtype(type);
	bool		is_array = type_is_array(type);
	StringInfoData part;

	check_stack_depth();
	if (is_date_type(type))
		check_date_is_plain(text, date_order);
	if (type == TIMESTAMPOID || type == TIMEOID)
		refuse_time_zone(text, type);
	if (types == NIL)
		return;

	/* This also passes the bounds before an array. */
	text += strcspn(text, is_array ? "{" : "([");
	initStringInfo(&part);
	for (int i = 0; *text != '\0' && i < list_length(types); i += is_row)
	{
		text = read_part(text + 1, is_row ? ",)" : is_array ? "{,}" : "([,])", &part);
		check_dates_within(part.data, list_nth_oid(types, i), date_order);
	}
	pfree(part.data);
}
