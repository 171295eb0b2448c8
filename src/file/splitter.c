/*
 * splitter.c
 *		Cutting bytes into records, and a CSV record into fields.
 *
 * COPY's parser cannot say where a record ends in the file, nor go on after a
 * malformed one.  This one also differs in that a quote counts only at the
 * start of a field, as in spreadsheets, so that the inch mark in 5" swallows
 * nothing.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/refusals.h"
#include "file/splitter.h"

#define IS_HALF_WIDTH_KANA(c) ((unsigned char) (c) >= 0xA1 && (unsigned char) (c) <= 0xDF)

static char
character_option(Jsonb *definition, const char *name, char absent)
{
	const char *value = json_text(definition, name);

	if (value == NULL)
		return absent;
	if (strcmp(value, "\\t") == 0)
		return '\t';
	if (strlen(value) != 1 || IS_HIGHBIT_SET(value[0]) || value[0] == '\n' || value[0] == '\r')
		report_invalid_option(name, "must be one ASCII character, and not a line end");
	return value[0];
}

void
read_dialect_options(Dialect *dialect, Jsonb *definition)
{
	const char *quote = json_text(definition, "quote");

	dialect->delimiter = character_option(definition, "delimiter", '\0');
	dialect->quote = quote != NULL && quote[0] == '\0' ? '\0' : character_option(definition, "quote", '"');
	dialect->escape = character_option(definition, "escape", dialect->quote);
	dialect->escapes_all = dialect->escape != dialect->quote && !json_bool(definition, "raw", false);
	if (dialect->escape != dialect->quote && dialect->escape == dialect->delimiter)
		report_invalid_option("escape", "must not be the delimiter");
	if (dialect->quote == ' ' || dialect->quote == (dialect->delimiter ? dialect->delimiter : ','))
		report_invalid_option("quote", "must be neither a space nor the delimiter");
}

/* No encoding's second byte is below '0', so a broken character hides no line end. */
static inline int
character_size(const Dialect *dialect, const char *p, const char *limit)
{
	if (likely(!dialect->embeds_ascii) || !IS_HIGHBIT_SET(*p) || (dialect->is_shift_jis && IS_HALF_WIDTH_KANA(*p)))
		return 1;
	return p + 1 < limit && (unsigned char) p[1] >= '0' ? 2 : 1;
}

static inline const char *
skip_spaces(const Dialect *dialect, const char *p, const char *limit)
{
	while (p < limit && *p == ' ' && dialect->delimiter != ' ')
		p++;
	return p;
}

/* The quote that opens the field at "p", or NULL. */
static inline const char *
opening_quote(const Dialect *dialect, const char *p, const char *limit)
{
	p = skip_spaces(dialect, p, limit);
	return p < limit && *p == dialect->quote && dialect->quote != '\0' ? p : NULL;
}

static inline bool
is_escape_pair(const Dialect *dialect, const char *p, const char *limit)
{
	return *p == dialect->escape && p + 1 < limit &&
		(dialect->escapes_all || p[1] == dialect->quote || p[1] == dialect->escape);
}

/* An escape covers both bytes of a CRLF. */
static inline int
escape_pair_size(const Dialect *dialect, const char *p, const char *limit)
{
	return p[1] == '\r' && p + 2 < limit && p[2] == '\n' ? 3 : 1 + character_size(dialect, p + 1, limit);
}

/* "p" is inside the quotes.  Returns "limit" if they do not close. */
static const char *
closing_quote(const Dialect *dialect, const char *p, const char *limit)
{
	while (p < limit)
	{
		if (is_escape_pair(dialect, p, limit))
			p += escape_pair_size(dialect, p, limit);
		else if (*p == dialect->quote)
			break;
		else
			p += character_size(dialect, p, limit);
	}
	return p;
}

static inline const char *
line_end(const Dialect *dialect, const char *p, const char *limit)
{
	const char *end = memchr(p, dialect->newline, limit - p);

	return end ? end : limit;
}

/* The end of a record that has quotes or escapes in it, or NULL if a quote does not close. */
static const char *
quoted_record_end(const Dialect *dialect, const char *p, const char *limit)
{
	for (;; p++)
	{
		const char *opening = opening_quote(dialect, p, limit);

		if (opening != NULL)
		{
			p = closing_quote(dialect, opening + 1, limit);
			if (p == limit)
				return NULL;
			p = skip_spaces(dialect, p + 1, limit);

			/*
			 * Text follows, so that quote more likely opens a field of a later
			 * record.  The stray one then costs only its own line.
			 */
			if (p < limit && *p != dialect->delimiter && *p != dialect->newline && *p != '\r')
				return line_end(dialect, opening, limit);
		}
		while (p < limit && *p != dialect->delimiter && *p != dialect->newline)
			p += dialect->escapes_all && is_escape_pair(dialect, p, limit) ?
				escape_pair_size(dialect, p, limit) : character_size(dialect, p, limit);
		if (p == limit || *p == dialect->newline)
			return p;
	}
}

RecordSearch
find_record(const Dialect *dialect, const char *data, int size, bool is_all, Record *record)
{
	const char *limit = data + size;
	const char *end = line_end(dialect, data, limit);

	record->lines = 1;
	if ((dialect->quote != '\0' && memchr(data, dialect->quote, end - data) != NULL) ||
		(dialect->escapes_all && memchr(data, dialect->escape, end - data) != NULL))
	{
		const char *line = end;

		end = quoted_record_end(dialect, data, limit);
		if (end == NULL)
			return RECORD_OPEN_QUOTE;
		for (; line < end; line = line_end(dialect, line + 1, limit))
			record->lines++;
	}
	if (end == limit && !is_all)
		return RECORD_NO_LINE_END;

	record->data = data;
	record->size = (int) (end - data) + (end < limit);
	while (end > data && end[-1] == '\r')
		end--;
	record->length = (int) (end - data);
	return RECORD_FOUND;
}

void
fields_init(Fields *fields)
{
	/* One more, where those past the limit are put in turn. */
	fields->fields = palloc((MAX_FIELDS + 1) * sizeof(Field));
	initStringInfo(&fields->storage);
}

/* The character that an escape makes of "c".  MySQL and COPY's text format both write these. */
static char
unescape(const Dialect *dialect, char c, Field *field)
{
	static const char letters[] = "bfnrtvZ";
	const char *letter = memchr(letters, c, sizeof(letters) - 1);

	field->kind = Max(field->kind, FIELD_LITERAL);
	if (c == dialect->quote || c == dialect->escape || c == dialect->delimiter)
		return c;
	if (letter != NULL)
		return "\b\f\n\r\t\v\x1A"[letter - letters];
	if (IS_HIGHBIT_SET(c) || isalnum((unsigned char) c))
		field->kind = FIELD_BAD_ESCAPE;
	return c;
}

/* Appends to the field up to the character "end", and returns its place or "limit". */
static const char *
append_unescaped(const Dialect *dialect, const char *p, const char *limit, char end, Field *field)
{
	bool		has_escapes = dialect->escapes_all || end == dialect->quote;
	char	   *out = field->text + field->length;

	for (; p < limit; p++)
	{
		if (has_escapes && is_escape_pair(dialect, p, limit))
			*out++ = unescape(dialect, *++p, field);
		else if (*p == end)
			break;
		else if (dialect->escapes_all && *p == dialect->escape)
			field->kind = FIELD_BAD_ESCAPE;
		else
			*out++ = *p;
	}
	field->length = (int) (out - field->text);
	return p;
}

/* Returns the place of the delimiter or "limit", or NULL if a quote is not closed. */
static const char *
read_field(const Dialect *dialect, const char *p, const char *limit, Field *field)
{
	const char *opening = opening_quote(dialect, p, limit);

	if (opening != NULL)
	{
		field->kind = FIELD_LITERAL;
		if ((p = append_unescaped(dialect, opening + 1, limit, dialect->quote, field)) == limit)
			return NULL;
		p = skip_spaces(dialect, p + 1, limit);
		if (p < limit && *p != dialect->delimiter)
			field->kind = FIELD_AFTER_QUOTE;
	}
	else if (dialect->escapes_all && limit - p >= 2 && p[0] == dialect->escape && p[1] == 'N' &&
			 (limit - p == 2 || p[2] == dialect->delimiter))
	{
		field->kind = FIELD_NULL;
		field->text[field->length++] = *p++;
		field->text[field->length++] = *p++;
	}
	return append_unescaped(dialect, p, limit, dialect->delimiter, field);
}

bool
split_fields(const Dialect *dialect, const char *text, int length, Fields *fields)
{
	const char	delimiter = dialect->delimiter;
	const char	quote = dialect->quote;
	const bool	escapes_all = dialect->escapes_all;
	const char *limit = text + length;
	char	   *out;

	if (unlikely(length >= fields->storage.maxlen))
		enlargeStringInfo(&fields->storage, length);
	out = fields->storage.data;
	fields->count = 0;
	for (const char *p = text;; p++)
	{
		Field	   *field = &fields->fields[Min(fields->count, MAX_FIELDS)];

		fields->count++;
		*field = (Field) {out};
		if (p < limit && (*p == quote || *p == ' ' || escapes_all))
		{
			if ((p = read_field(dialect, p, limit, field)) == NULL)
				return false;
			out += field->length;
		}
		else
		{
			while (p < limit && *p != delimiter)
				*out++ = *p++;
			field->length = (int) (out - field->text);
		}
		*out++ = '\0';
		if (p == limit)
			return true;
	}
}

bool
field_trim(Field *field)
{
	int			length = field->length;

	if (field->kind != FIELD_BARE)
		return false;
	for (; field->text[0] == ' '; field->length--)
		field->text++;
	while (field->length > 0 && field->text[field->length - 1] == ' ')
		field->text[--field->length] = '\0';
	return field->length < length;
}

bool
is_blank(const char *text, int length)
{
	for (int i = 0; i < length; i++)
		if (text[i] != ' ' && text[i] != '\t')
			return false;
	return true;
}

int
count_filled_fields(const Fields *fields)
{
	int			filled = 0;

	for (int i = 0; i < Min(fields->count, MAX_FIELDS); i++)
		filled += !is_blank(fields->fields[i].text, fields->fields[i].length);
	return filled;
}
