/*
 * plain_input.c
 *		Quick input of the commonest types in their plainest form.
 *
 * Each of these gives what the type's input function would, in a fraction of
 * the time.  For any other text it returns false, and leaves that function to
 * accept or refuse it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/numeric.h"

#include "file/field_input.h"

/* So many always fit in an int64. */
#define MAX_DIGITS		18

#define FRACTION_DIGITS	6

/* Appends the digits at *text to a number and moves past them; returns how many.  Too many wrap around. */
static inline int
take_digits(const char **text, uint64 *number)
{
	const char *start = *text;

	for (; **text >= '0' && **text <= '9'; (*text)++)
		*number = *number * 10 + (**text - '0');
	return (int) (*text - start);
}

static inline bool
read_whole(const char *text, int64 limit, int64 *result)
{
	bool		is_negative = *text == '-';
	uint64		number = 0;
	int			digits;

	text += is_negative;
	digits = take_digits(&text, &number);
	if (digits == 0 || digits > MAX_DIGITS || *text != '\0' || number > limit)
		return false;
	*result = is_negative ? -(int64) number : (int64) number;
	return true;
}

static bool
read_int4(const char *text, int32 typmod, Datum *value)
{
	int64		number;

	if (!read_whole(text, PG_INT32_MAX, &number))
		return false;
	*value = Int32GetDatum((int32) number);
	return true;
}

static bool
read_int8(const char *text, int32 typmod, Datum *value)
{
	int64		number;

	if (!read_whole(text, PG_INT64_MAX, &number))
		return false;
	*value = Int64GetDatum(number);
	return true;
}

/* Under a type modifier, only with just the scale that it gives. */
static bool
read_numeric(const char *text, int32 typmod, Datum *value)
{
	bool		is_negative = *text == '-';
	uint64		number = 0;
	int			whole;
	int			scale = 0;

	text += is_negative;
	whole = take_digits(&text, &number);
	if (*text == '.')
	{
		text++;
		scale = take_digits(&text, &number);
	}
	if (whole == 0 || whole + scale > MAX_DIGITS - 3 || *text != '\0')
		return false;
	if (typmod >= 0 && (scale != ((typmod - VARHDRSZ) & 0xFFFF) || whole + scale > (typmod - VARHDRSZ) >> 16))
		return false;
	*value = NumericGetDatum(int64_div_fast_to_numeric(is_negative ? -(int64) number : (int64) number, scale));
	return true;
}

/* Of exactly so many digits, after the character "lead" unless that is 0.  Negative if there is none. */
static inline int
take_number(const char **text, char lead, int digits)
{
	uint64		number = 0;

	if (lead != '\0' && **text != lead)
		return -1;
	*text += lead != '\0';
	return take_digits(text, &number) == digits ? (int) number : -1;
}

/* YYYY-MM-DD */
static inline bool
take_date(const char **text, DateADT *date)
{
	int			year = take_number(text, '\0', 4);
	int			month = take_number(text, '-', 2);
	int			day = take_number(text, '-', 2);

	if (year < 1 || month < 1 || month > MONTHS_PER_YEAR || day < 1 || day > day_tab[isleap(year)][month - 1])
		return false;
	*date = date2j(year, month, day) - POSTGRES_EPOCH_JDATE;
	return true;
}

static bool
read_date(const char *text, int32 typmod, Datum *value)
{
	DateADT		date;

	if (!take_date(&text, &date) || *text != '\0')
		return false;
	*value = DateADTGetDatum(date);
	return true;
}

/* YYYY-MM-DD HH:MM:SS, with perhaps a T for the space, and a fraction that needs no rounding. */
static inline bool
take_timestamp(const char **text, int32 typmod, Timestamp *result)
{
	DateADT		date;
	int			hour;
	int			minute;
	int			second;
	uint64		fraction = 0;

	if (!take_date(text, &date))
		return false;
	hour = take_number(text, **text == 'T' ? 'T' : ' ', 2);
	minute = take_number(text, ':', 2);
	second = take_number(text, ':', 2);
	if (hour < 0 || hour >= HOURS_PER_DAY || minute < 0 || minute >= MINS_PER_HOUR ||
		second < 0 || second >= SECS_PER_MINUTE)
		return false;
	if (**text == '.')
	{
		int			digits;

		(*text)++;
		digits = take_digits(text, &fraction);
		if (digits == 0 || digits > (typmod >= 0 ? typmod : FRACTION_DIGITS))
			return false;
		for (; digits < FRACTION_DIGITS; digits++)
			fraction *= 10;
	}
	*result = date * USECS_PER_DAY + hour * USECS_PER_HOUR + minute * USECS_PER_MINUTE + second * USECS_PER_SEC +
		(int64) fraction;
	return true;
}

static bool
read_timestamp(const char *text, int32 typmod, Datum *value)
{
	Timestamp	time;

	if (!take_timestamp(&text, typmod, &time) || *text != '\0')
		return false;
	*value = TimestampGetDatum(time);
	return true;
}

/* Only with an offset, as +HH or +HH:MM.  Even Z is an abbreviation, which a setting defines. */
static bool
read_timestamptz(const char *text, int32 typmod, Datum *value)
{
	Timestamp	time;
	char		sign;
	int			hours;
	int			minutes;

	if (!take_timestamp(&text, typmod, &time))
		return false;
	sign = *text == '-' ? '-' : '+';
	hours = take_number(&text, sign, 2);
	minutes = *text == '\0' ? 0 : take_number(&text, ':', 2);
	if (hours < 0 || hours > MAX_TZDISP_HOUR || minutes < 0 || minutes >= MINS_PER_HOUR || *text != '\0')
		return false;
	*value = TimestampTzGetDatum(time + (sign == '-' ? 1 : -1) * (hours * USECS_PER_HOUR + minutes * USECS_PER_MINUTE));
	return true;
}

PlainInput
plain_input_for(Oid type)
{
	switch (type)
	{
		case INT4OID:
			return read_int4;
		case INT8OID:
			return read_int8;
		case NUMERICOID:
			return read_numeric;
		case DATEOID:
			return read_date;
		case TIMESTAMPOID:
			return read_timestamp;
		case TIMESTAMPTZOID:
			return read_timestamptz;
		default:
			return NULL;
	}
}
