/*
 * jsonl_reader.c
 *		Reads files that have a JSON object on each line.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/refusals.h"
#include "base/values.h"
#include "file/columns.h"
#include "file/file_reader.h"
#include "file/json_text.h"
#include "file/kinds.h"

#define SURVEY_LINES 10000

typedef struct JsonlReader
{
	FileReader	base;
	int			document;		/* the column for the whole line, or -1 */
	int		   *sources;		/* each column's key in the line */
	int			matched;		/* columns that have one */
	StringInfoData matched_keys;	/* of the line that those are for, each terminated; empty if none */
	MemoryContext line_context;
} JsonlReader;

typedef struct Line
{
	const char *decoded;
	char	   *text;			/* the same, terminated, and with "?" for a bad byte */
	bool		is_object;
	int			count;
	char	  **keys;
	JsonSpan   *values;
	bool		has_bad_key;
} Line;

/* Text cannot hold \u0000, so such a key is no column's, and must not spoil the line. */
static char *
key_text(JsonSpan key)
{
	char	   *text = pnstrdup(key.text + 1, key.length - 2);

	return strchr(text, '\\') == NULL || strstr(text, "\\u0000") != NULL ? text : json_span_string(key);
}

pg_noreturn static void
report_not_object(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("line is not a JSON object"),
			 errdetail("Each line must hold a whole object, as \"jq -c '.[]'\" makes of an array.  "
					   "To read lines that hold other values, name a column for them in \"document\".")));
}

static Line
split_line(const Encoding *encoding, const char *decoded, int length)
{
	Line		line = {decoded, memcpy(palloc0(length + 1), decoded, length)};
	int			capacity = 16;
	JsonSpan	object;
	JsonSpan	part = {0};

	if (encoding->bad_bytes != NULL && encoding->bad_bytes[0] == '\0')
		report_undecodable(encoding);
	for (int i = 0; encoding->bad_bytes != NULL && i < length; i++)
		if (line.text[i] == '\0')
			line.text[i] = '?';
	object = (JsonSpan) {line.text + strspn(line.text, JSON_SPACE)};
	if ((object.text[0] == '[' || object.text[0] == '{') && is_blank(object.text + 1, (int) strlen(object.text + 1)))
		report_not_object();
	(void) DirectFunctionCall1(json_in, CStringGetDatum(line.text));

	line.is_object = object.text[0] == '{';
	line.keys = palloc(capacity * sizeof(char *));
	line.values = palloc(capacity * sizeof(JsonSpan));
	for (; line.is_object && json_next_part(object, &part); line.count++)
	{
		if (line.count == capacity)
		{
			capacity *= 2;
			line.keys = repalloc(line.keys, capacity * sizeof(char *));
			line.values = repalloc(line.values, capacity * sizeof(JsonSpan));
		}
		line.keys[line.count] = key_text(part);
		line.has_bad_key |= memchr(decoded + (part.text - line.text), '\0', part.length) != NULL;
		(void) json_next_part(object, &part);
		line.values[line.count] = part;
	}
	return line;
}

/* The result is in the caller's memory context. */
static Datum
column_value(JsonlReader *reader, const Line *line, int column, bool *isnull)
{
	FieldInput *input = &reader->base.input;
	MemoryContext caller = MemoryContextSwitchTo(reader->line_context);
	Field		field = {0};

	input->column = column;
	input->text = NULL;
	if (column == reader->document)
	{
		check_decoded(reader->base.encoding, line->decoded, (int) strlen(line->text));
		field.text = line->text;
	}
	else if (reader->sources[column] >= 0)
	{
		JsonSpan	value = line->values[reader->sources[column]];

		check_decoded(reader->base.encoding, line->decoded + (value.text - line->text), value.length);
		field.text = json_span_literal(value, input->columns[column].base_type);
	}
	MemoryContextSwitchTo(caller);

	field.length = field.text ? (int) strlen(field.text) : 0;
	return field_to_value(input, column, field.text ? &field : NULL, isnull);
}

/*
 * A line may leave out any key, so "_id" or "price %" could as well be another
 * member as another spelling of "id" or "price".
 */
static void
check_key_is_unmarked(const char *key, const char *column)
{
	if ((ispunct((unsigned char) key[0]) || ispunct((unsigned char) key[strlen(key) - 1])) &&
		pg_strcasecmp(key, column) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("key \"%s\" may or may not be column \"%s\"", key, column),
				 errdetail("Declare a column with exactly the key's name, in place of that one or beside it.")));
}

/* The first key that no column takes, or NULL. */
static const char *
surplus_key(const JsonlReader *reader, const Line *line)
{
	for (int i = 0; i < line->count; i++)
		if (!name_is_taken(reader->base.input.desc, reader->sources, i))
			return clip_for_message(line->keys[i]);
	return NULL;
}

static bool
has_matched_keys(const JsonlReader *reader, const Line *line)
{
	const char *key = reader->matched_keys.data;
	const char *end = key + reader->matched_keys.len;

	for (int i = 0; i < line->count; i++, key += strlen(key) + 1)
		if (key == end || strcmp(key, line->keys[i]) != 0)
			return false;
	return key == end && line->count > 0 && !line->has_bad_key;
}

/* Matching takes time in the square of the width, so it is done only when the keys differ from the last line's. */
static void
match_keys(JsonlReader *reader, const Line *line)
{
	TupleDesc	desc = reader->base.input.desc;

	if (has_matched_keys(reader, line))
		return;
	resetStringInfo(&reader->matched_keys);
	reader->matched = match_column_names(desc, line->keys, line->count, reader->sources);

	/* An undecodable key may be a missing column's name, in another encoding. */
	if (line->has_bad_key && reader->matched < desc->natts)
		report_undecodable(reader->base.encoding);
	for (int i = 0; i < desc->natts; i++)
	{
		const char *column = NameStr(TupleDescAttr(desc, i)->attname);

		if (reader->sources[i] == NAME_MISSING || i == reader->document)
			continue;
		if (reader->sources[i] == NAME_AMBIGUOUS)
			ereport(ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg("object has more than one key for column \"%s\"", column)));
		check_key_is_unmarked(line->keys[reader->sources[i]], column);
	}
	for (int i = 0; i < line->count; i++)
		appendBinaryStringInfo(&reader->matched_keys, line->keys[i], (int) strlen(line->keys[i]) + 1);
}

static void
check_keys_suffice(const JsonlReader *reader, const Line *line)
{
	if (reader->document >= 0)
		return;

	/* Either would otherwise load as a row of nulls. */
	if (!line->is_object)
		report_not_object();
	if (reader->matched == 0 && line->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("object has none of the columns as a key"),
				 errdetail("To read each line whole, name a column for it in \"document\".")));
	if (reader->base.whole_table != NULL && reader->matched < line->count)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("key \"%s\" is not among the columns to load into %s",
						surplus_key(reader, line), reader->base.whole_table),
				 errdetail("List the columns that are wanted in \"columns\".")));
}

static bool
jsonl_parse(FileReader *base, const char *text, int length, Datum *values, bool *isnull)
{
	JsonlReader *reader = (JsonlReader *) base;
	MemoryContext caller;
	Line		line;

	if (is_blank(text, length))
		return false;
	MemoryContextReset(reader->line_context);
	caller = MemoryContextSwitchTo(reader->line_context);
	line = split_line(base->encoding, text, length);
	match_keys(reader, &line);
	check_keys_suffice(reader, &line);
	MemoryContextSwitchTo(caller);

	for (int i = 0; i < base->input.desc->natts; i++)
		values[i] = column_value(reader, &line, i, &isnull[i]);
	return true;
}

typedef struct Survey
{
	JsonlReader *reader;
	Record		record;
	bool	   *is_named;
	const char *surplus;
} Survey;

static void
survey_line(void *arg)
{
	Survey	   *survey = arg;
	JsonlReader *reader = survey->reader;
	int			length = survey->record.length;
	const char *text = decode(reader->base.encoding, survey->record.data, &length);
	Line		line = split_line(reader->base.encoding, text, length);

	match_keys(reader, &line);
	for (int i = 0; i < reader->base.input.desc->natts; i++)
		survey->is_named[i] |= reader->sources[i] >= 0 || i == reader->document;
	survey->surplus = reader->document < 0 && reader->matched < line.count ? surplus_key(reader, &line) : NULL;
}

/* A bad line is left for the load to report. */
static void
jsonl_survey(FileReader *base, bool *is_named)
{
	Survey		survey = {(JsonlReader *) base, .is_named = is_named};
	MemoryContext caller = MemoryContextSwitchTo(survey.reader->line_context);

	for (int i = 0; i < SURVEY_LINES; i++)
	{
		int64		number = base->stream.next.line;

		MemoryContextReset(survey.reader->line_context);
		if (!stream_next_line(&base->stream, &survey.record))
			break;
		raise_if_interruption(try_in_subtransaction(survey_line, &survey));
		if (survey.surplus != NULL)
			report_surplus_name(base, survey.surplus, psprintf("It is a key in line %lld.", (long long) number));
	}
	MemoryContextSwitchTo(caller);
}

static Reader *
jsonl_reader_open(Jsonb *definition, const ItemEnvironment *environment)
{
	static const FileFormat format = {.parse = jsonl_parse, .survey = jsonl_survey};
	JsonlReader *reader = palloc0(sizeof(JsonlReader));
	const char *document = json_text(definition, "document");

	file_scan_init(&reader->base, &format, definition, environment);
	reader->base.input.has_text_options = false;
	reader->document = document ? column_index(reader->base.input.desc, document) : -1;
	if (document != NULL && reader->document < 0)
		report_invalid_option("document", "must name one of the columns");
	reader->sources = palloc(reader->base.input.desc->natts * sizeof(int));
	initStringInfo(&reader->matched_keys);
	reader->line_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride JSON line",
												 ALLOCSET_DEFAULT_SIZES);
	return &reader->base.base;
}

const ReaderMethods jsonl_reader_methods = {
	.kind = "jsonl_reader",
	.open = jsonl_reader_open,
};
