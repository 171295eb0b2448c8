/*
 * csv_layout.c
 *		Learning a CSV file's delimiter, header and column order from its first lines.
 *
 * Nothing is guessed from what the data looks like.  The declared columns are
 * the test: the header is the line that names them all, and without one the
 * delimiter is the one that gives their number.
 */
#include "postgres.h"

#include "file/columns.h"
#include "file/csv_layout.h"
#include "file/guard.h"

#define SAMPLE_RECORDS		100
#define MAX_SHOWN_BYTES		500

/* One reading of one line as the header. */
typedef struct Candidate
{
	Place		place;
	char		delimiter;
	int			matched;		/* columns that it names */
	int			width;
} Candidate;

static bool
split_sample(FileReader *reader, const Record *record, Fields *fields)
{
	char	   *text = decode_for_display(reader->encoding, record->data, record->length);
	bool		is_sound = split_fields(&reader->stream.dialect, text, (int) strlen(text), fields);

	pfree(text);
	return is_sound && fields->count <= MAX_FIELDS;
}

static bool
next_sample(FileReader *reader, Fields *fields)
{
	Record		record;

	return stream_next(&reader->stream, &record) == STREAM_RECORD && split_sample(reader, &record, fields);
}

static bool
trim_fields(Fields *fields)
{
	bool		was_padded = false;

	for (int i = 0; i < fields->count; i++)
		was_padded |= field_trim(&fields->fields[i]);
	return was_padded;
}

/* Takes the record at a place for the header: sets the layout by it, and leaves the stream after it. */
static Candidate
try_header(FileReader *reader, Place place, char delimiter, Fields *fields, CsvLayout *layout)
{
	Candidate	candidate = {place, delimiter};
	char	  **names;

	reader->stream.next = place;
	reader->stream.dialect.delimiter = delimiter;
	if (next_sample(reader, fields))
		candidate.width = fields->count;
	layout->width = candidate.width;
	layout->is_padded = candidate.width > 0 && trim_fields(fields);
	names = palloc(candidate.width * sizeof(char *));
	for (int i = 0; i < candidate.width; i++)
	{
		if (!layout->is_raw)
			unguard_field(&fields->fields[i]);
		names[i] = fields->fields[i].text;
	}
	candidate.matched = match_column_names(reader->input.desc, names, candidate.width, layout->sources);
	return candidate;
}

/* The first line that names every column, or else the one that comes closest. */
static Candidate
find_header(FileReader *reader, const char *delimiters, Fields *fields, CsvLayout *layout)
{
	RecordStream *stream = &reader->stream;
	Candidate	best = {.matched = -1};

	for (int tried = 0; tried < SAMPLE_RECORDS && best.matched < reader->input.desc->natts;)
	{
		Place		place = stream->next;
		Place		after;
		Record		line;

		if (!stream_next_line(stream, &line))
			break;
		if (is_blank(line.data, line.length))
			continue;
		after = stream->next;
		for (const char *delimiter = delimiters; *delimiter != '\0'; delimiter++)
		{
			Candidate	candidate = try_header(reader, place, *delimiter, fields, layout);

			if (candidate.matched > best.matched ||
				(candidate.matched == best.matched && candidate.width > best.width &&
				 place.offset == best.place.offset))
				best = candidate;
		}
		stream->next = after;
		tried++;
	}
	return best;
}

static char *
show_line(FileReader *reader, Place place)
{
	Record		line;
	char	   *text;

	reader->stream.next = place;
	if (!stream_next_line(&reader->stream, &line))
		return "";
	text = decode_for_display(reader->encoding, line.data, Min(line.length, MAX_SHOWN_BYTES));
	return psprintf("Line %lld reads: %s%s", (long long) place.line, text,
					line.length > MAX_SHOWN_BYTES ? "..." : "");
}

static void
check_column_found(FileReader *reader, const CsvLayout *layout, int column, Place header)
{
	const char *name = NameStr(TupleDescAttr(reader->input.desc, column)->attname);
	const char *line;

	if (layout->sources[column] >= 0)
		return;
	line = show_line(reader, header);
	if (layout->sources[column] == NAME_AMBIGUOUS)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("header of file \"%s\" has more than one column \"%s\"", stream_path(&reader->stream), name),
				 errdetail("%s", line),
				 errhint("To take columns by position, set header => false and skip_lines.")));
	ereport(ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("header of file \"%s\" has no column \"%s\"", stream_path(&reader->stream), name),
			 errdetail("%s", line),
			 errhint("Name the columns as the file does, and check delimiter and encoding.  To take "
					 "columns by position, set header => false, and skip_lines => 1 if there is a header.")));
}

/* Titles above the header are passed over.  Refuses data there, as in a file that was sorted with its header. */
static void
check_titles(FileReader *reader, Place start, const Candidate *header, Fields *fields)
{
	RecordStream *stream = &reader->stream;
	Record		line;

	stream->next = start;
	for (Place place = start; place.offset < header->place.offset && stream_next_line(stream, &line); place = stream->next)
	{
		if (split_sample(reader, &line, fields) && fields->count == header->width &&
			count_filled_fields(fields) * 2 > header->width)
		{
			const char *shown = show_line(reader, place);

			ereport(ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg("file \"%s\" has what may be data above its header at line %lld",
							stream_path(stream), (long long) header->place.line),
					 errdetail("%s", shown),
					 errhint("To leave out the lines above the header, set skip_lines => %lld.",
							 (long long) header->place.line - 1)));
		}
	}
}

/* "fields" is the header. */
static void
check_no_other_names(FileReader *reader, const Fields *fields, const CsvLayout *layout, Place header)
{
	for (int i = 0; i < layout->width; i++)
	{
		const Field *name = &fields->fields[i];

		if (!is_blank(name->text, name->length) && !name_is_taken(reader->input.desc, layout->sources, i))
			report_surplus_name(reader, clip_for_message(name->text), show_line(reader, header));
	}
}

void
csv_layout_survey(FileReader *reader, const char *delimiters, Fields *fields, CsvLayout *layout, bool *is_named)
{
	Candidate	header = find_header(reader, delimiters, fields, layout);

	if (header.matched < 0)
		return;
	(void) try_header(reader, header.place, header.delimiter, fields, layout);
	for (int i = 0; i < reader->input.desc->natts; i++)
	{
		is_named[i] = layout->sources[i] != NAME_MISSING;
		if (is_named[i])
			check_column_found(reader, layout, i, header.place);
	}
	check_no_other_names(reader, fields, layout, header.place);
}

char
csv_declared_delimiter(RecordStream *stream)
{
	Place		start = stream->next;
	Record		line;

	if (stream_next_line(stream, &line))
	{
		int			quotes = line.length > 0 && line.data[0] == '"' && line.data[line.length - 1] == '"';
		const char *text = line.data + quotes;
		int			length = line.length - 2 * quotes;

		/* A spreadsheet that saves the line again pads it with empty fields. */
		while (length > 5 && text[length - 1] == text[4])
			length--;
		if (length == 5 && pg_strncasecmp(text, "sep=", 4) == 0 && !IS_HIGHBIT_SET(text[4]) &&
			(ispunct((unsigned char) text[4]) || text[4] == '\t' || text[4] == ' ') && text[4] != stream->dialect.quote)
			return text[4];
	}
	stream->next = start;
	return '\0';
}

void
csv_layout_from_header(FileReader *reader, const char *delimiters, Fields *fields, CsvLayout *layout)
{
	RecordStream *stream = &reader->stream;
	Place		start = stream->next;
	Candidate	header = find_header(reader, delimiters, fields, layout);
	Place		data;

	/* A file with nothing in it has no records either. */
	if (header.matched < 0)
		return;
	(void) try_header(reader, header.place, header.delimiter, fields, layout);
	data = stream->next;
	for (int i = 0; i < reader->input.desc->natts; i++)
		check_column_found(reader, layout, i, header.place);
	if (reader->whole_table != NULL)
		check_no_other_names(reader, fields, layout, header.place);
	layout->is_padded = layout->is_padded && next_sample(reader, fields) && trim_fields(fields);
	check_titles(reader, start, &header, fields);
	stream->next = data;
}

/* How many of the first records have a field for each column, and perhaps an empty one more. */
static int
count_fitting(FileReader *reader, Fields *fields, bool *ends_in_delimiter)
{
	Place		start = reader->stream.next;
	int			width = reader->input.desc->natts;
	int			exact = 0;
	int			with_extra = 0;

	for (int i = 0; i < SAMPLE_RECORDS; i++)
	{
		int64		offset = reader->stream.next.offset;

		if (next_sample(reader, fields) && count_filled_fields(fields) > 0)
		{
			exact += fields->count == width;
			with_extra += fields->count == width + 1 &&
				is_blank(fields->fields[width].text, fields->fields[width].length);
		}
		if (reader->stream.next.offset == offset)
			break;
	}
	reader->stream.next = start;
	*ends_in_delimiter = with_extra > exact;
	return Max(exact, with_extra);
}

void
csv_layout_from_data(FileReader *reader, const char *delimiters, Fields *fields, CsvLayout *layout)
{
	int			width = reader->input.desc->natts;
	int			most = -1;
	char		best = '\0';
	char		rival = '\0';

	for (const char *delimiter = delimiters; *delimiter != '\0'; delimiter++)
	{
		bool		ends_in_delimiter;
		int			fitting;

		reader->stream.dialect.delimiter = *delimiter;
		fitting = count_fitting(reader, fields, &ends_in_delimiter);
		if (fitting > most)
		{
			most = fitting;
			best = *delimiter;
			rival = '\0';
			layout->ends_in_delimiter = ends_in_delimiter;
		}
		else if (fitting == most && fitting > 0)
			rival = *delimiter;

		/* Any delimiter that does not occur would fit a single column. */
		if (width == 1)
			break;
	}
	if (rival != '\0')
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("delimiter of file \"%s\" is ambiguous", stream_path(&reader->stream)),
				 errdetail("Both \"%c\" and \"%c\" give %d fields.", best, rival, width),
				 errhint("Set the reader's \"delimiter\" argument.")));
	reader->stream.dialect.delimiter = best;
	layout->width = width + layout->ends_in_delimiter;
	for (int i = 0; i < width; i++)
		layout->sources[i] = i;
}
