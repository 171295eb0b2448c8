/*
 * fixed_width_reader.c
 *		Reads files whose fields lie at fixed places in each line.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"

#include "base/json.h"
#include "base/refusals.h"
#include "file/file_reader.h"
#include "file/kinds.h"

#define MAX_POSITION (10 * 1000 * 1000)

/* Places count characters, from 0. */
typedef struct FixedWidthReader
{
	FileReader	base;
	int		   *starts;
	int		   *ends;
	int			width;			/* the last of the ends */
	int			min_width;
	bool		allows_more;	/* text past the last column is no error */
	int		   *offsets;		/* in bytes, of each place in the line in hand */
	StringInfoData field;
} FixedWidthReader;

/* Sets "offsets", and returns the number of characters, up to the full width. */
static int
measure_line(FixedWidthReader *reader, const char *text, int length)
{
	int			offset = 0;
	int			count = 0;

	for (; count < reader->width && offset < length; count++)
	{
		reader->offsets[count] = offset;
		offset += IS_HIGHBIT_SET(text[offset]) ?
			pg_encoding_mblen(GetDatabaseEncoding(), text + offset) : 1;
	}
	reader->offsets[count] = offset;
	return count;
}

static bool
fixed_width_parse(FileReader *base, const char *text, int length, Datum *values, bool *isnull)
{
	FixedWidthReader *reader = (FixedWidthReader *) base;
	int			count;

	if (is_blank(text, length))
		return false;
	count = measure_line(reader, text, length);

	/* A bad byte may be part of a character, which would shift the columns after it. */
	check_decoded(base->encoding, text, reader->allows_more ? reader->offsets[count] : length);
	if (count < reader->min_width)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("line has length %d instead of %d", count, reader->width),
				 errdetail("If lines may stop short, set ragged => true.")));
	if (!reader->allows_more && !is_blank(text + reader->offsets[count], length - reader->offsets[count]))
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("line is longer than %d characters", reader->width),
				 errdetail("To read only some of a line, give \"starts\".")));

	for (int i = 0; i < base->input.desc->natts; i++)
	{
		int			from = reader->offsets[Min(reader->starts[i], count)];
		Field		field = {.length = reader->offsets[Min(reader->ends[i], count)] - from};

		resetStringInfo(&reader->field);
		appendBinaryStringInfo(&reader->field, text + from, field.length);
		field.text = reader->field.data;
		(void) field_trim(&field);
		values[i] = field_to_value(&base->input, i, field_unless_null(&base->input, &field), &isnull[i]);
	}
	return true;
}

/* NULL if it was not given. */
static int *
positions_option(Jsonb *definition, const char *name, int count)
{
	List	   *texts = json_texts(definition, name);
	int		   *numbers = palloc(count * sizeof(int));

	if (json_member(definition, name) == NULL)
		return NULL;
	if (list_length(texts) != count)
		report_invalid_option(name, psprintf("must have one entry for each of the %d columns", count));
	for (int i = 0; i < count; i++)
	{
		numbers[i] = list_nth(texts, i) ? pg_strtoint32(list_nth(texts, i)) : 0;
		if (numbers[i] < 1 || numbers[i] > MAX_POSITION)
			report_invalid_option(name, psprintf("must hold numbers between 1 and %d", MAX_POSITION));
	}
	return numbers;
}

static void
place_columns(FixedWidthReader *reader, Jsonb *definition)
{
	TupleDesc	desc = reader->base.input.desc;
	int		   *widths = positions_option(definition, "widths", desc->natts);
	int		   *starts = positions_option(definition, "starts", desc->natts);

	if (widths == NULL)
		report_invalid_option("widths", "must not be null");
	reader->starts = palloc(desc->natts * sizeof(int));
	reader->ends = palloc(desc->natts * sizeof(int));
	reader->allows_more = starts != NULL;
	for (int i = 0; i < desc->natts; i++)
	{
		reader->starts[i] = starts ? starts[i] - 1 : reader->width;
		reader->ends[i] = reader->starts[i] + widths[i];
		reader->width = Max(reader->width, reader->ends[i]);
		if (reader->width > MAX_POSITION)
			report_invalid_option("widths", psprintf("must not reach past character %d", MAX_POSITION));

		/* Editors strip the padding of a last text, but a number cut short is another number. */
		reader->min_width = Max(reader->min_width,
								TypeCategory(TupleDescAttr(desc, i)->atttypid) == TYPCATEGORY_STRING ?
								reader->starts[i] : reader->ends[i]);
	}
	if (json_member(definition, "ragged") != NULL)
		reader->min_width = json_bool(definition, "ragged", false) ? 0 : reader->width;
}

static Reader *
fixed_width_reader_open(Jsonb *definition, const ItemEnvironment *environment)
{
	static const FileFormat format = {.parse = fixed_width_parse};
	FixedWidthReader *reader = palloc0(sizeof(FixedWidthReader));

	file_scan_init(&reader->base, &format, definition, environment);
	reader->base.skip_lines += json_bool(definition, "header", false);
	place_columns(reader, definition);
	reader->offsets = palloc((reader->width + 1) * sizeof(int));
	initStringInfo(&reader->field);
	return &reader->base.base;
}

const ReaderMethods fixed_width_reader_methods = {
	.kind = "fixed_width_reader",
	.open = fixed_width_reader_open,
};
