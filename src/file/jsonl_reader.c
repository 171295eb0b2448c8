/*
 * jsonl_reader.c
 *		Reads files that have a JSON object on each line.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/values.h"
#include "file/column_names.h"
#include "file/file_reader.h"
#include "file/options.h"

typedef struct JsonlReader
{
	FileReader	base;
	int			document;		/* the column for the whole line, or -1 */
	bool	   *is_json;		/* for each column */
	TupleDesc  *nested;			/* an array or composite column on its own, or NULL */
	int		   *sources;
	MemoryContext line_context;
} JsonlReader;

typedef struct Members
{
	int			count;
	char	  **keys;
	JsonbValue *values;
} Members;

static Members
object_members(Jsonb *object)
{
	int			size = JB_ROOT_IS_OBJECT(object) ? JB_ROOT_COUNT(object) : 0;
	Members		members = {0, palloc(size * sizeof(char *)), palloc(size * sizeof(JsonbValue))};
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbValue	key;

	(void) JsonbIteratorNext(&iterator, &key, true);
	for (; members.count < size; members.count++)
	{
		(void) JsonbIteratorNext(&iterator, &key, true);
		(void) JsonbIteratorNext(&iterator, &members.values[members.count], true);
		members.keys[members.count] = pnstrdup(key.val.string.val, key.val.string.len);
	}
	return members;
}

/* What the column's input function is to read. */
static char *
member_text(JsonbValue *value, bool as_json)
{
	if (value->type == jbvString && !as_json)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value->type == jbvNumeric)
		return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
	return json_to_string(JsonbValueToJsonb(value));
}

/* A JSON array or object, for a column of an array or composite type. */
static Datum
nested_value(TupleDesc column, JsonbValue *value, bool *isnull)
{
	JsonBuilder object;
	Datum		result;

	json_begin(&object);
	json_put_child(&object, NameStr(TupleDescAttr(column, 0)->attname), JsonbValueToJsonb(value));
	row_from_object(column, json_finish(&object), &result, isnull);
	return result;
}

/* The result is in the caller's memory context.  "value" is NULL for a missing key. */
static Datum
column_value(JsonlReader *reader, int column, JsonbValue *value, char *line, bool *isnull)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->line_context);
	Field		field = {0};

	if (column == reader->document)
		field.text = line;
	else if (value != NULL && value->type == jbvBinary && reader->nested[column] != NULL)
	{
		Datum		nested;

		reader->base.input.column = column;
		nested = nested_value(reader->nested[column], value, isnull);
		MemoryContextSwitchTo(caller);
		return datumCopy(nested, false, -1);
	}
	else if (value != NULL && value->type != jbvNull)
		field.text = member_text(value, reader->is_json[column]);
	MemoryContextSwitchTo(caller);

	field.length = field.text ? (int) strlen(field.text) : 0;
	return field_to_value(&reader->base.input, column, field.text ? &field : NULL, isnull);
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

static void
match_members(JsonlReader *reader, Jsonb *object, const Members *members)
{
	TupleDesc	desc = reader->base.base.desc;
	int			matched = match_column_names(desc, members->keys, members->count, reader->sources);

	/* It would otherwise load as a row of nulls. */
	if (matched == 0 && reader->document < 0 && (members->count > 0 || !JB_ROOT_IS_OBJECT(object)))
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 JB_ROOT_IS_OBJECT(object) ? errmsg("object has none of the columns as a key") :
				 errmsg("line is not a JSON object"),
				 errdetail("To read each line whole, name a column for it in \"document\".")));
	for (int i = 0; i < desc->natts; i++)
	{
		const char *column = NameStr(TupleDescAttr(desc, i)->attname);

		if (reader->sources[i] == NAME_MISSING || i == reader->document)
			continue;
		if (reader->sources[i] == NAME_AMBIGUOUS)
			ereport(ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg("object has more than one key for column \"%s\"", column)));
		check_key_is_unmarked(members->keys[reader->sources[i]], column);
	}
}

static bool
jsonl_parse(FileReader *base, const char *text, int length, Datum *values, bool *isnull)
{
	JsonlReader *reader = (JsonlReader *) base;
	MemoryContext caller;
	char	   *line;
	Jsonb	   *object;
	Members		members;

	if (is_blank(text, length))
		return false;
	MemoryContextReset(reader->line_context);
	caller = MemoryContextSwitchTo(reader->line_context);
	line = pnstrdup(text, length);
	object = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(line)));
	members = object_members(object);
	match_members(reader, object, &members);
	MemoryContextSwitchTo(caller);

	for (int i = 0; i < base->base.desc->natts; i++)
		values[i] = column_value(reader, i, reader->sources[i] >= 0 ? &members.values[reader->sources[i]] : NULL,
								 line, &isnull[i]);
	return true;
}

static TupleDesc
single_column(TupleDesc desc, int column)
{
	TupleDesc	single = CreateTemplateTupleDesc(1);

	TupleDescCopyEntry(single, 1, desc, column + 1);
	return BlessTupleDesc(single);
}

static Reader *
jsonl_reader_open(Jsonb *definition, const ItemEnvironment *environment)
{
	static const FileFormat format = {.parse = jsonl_parse};
	JsonlReader *reader = palloc0(sizeof(JsonlReader));
	const char *document = json_text(definition, "document");
	TupleDesc	desc;

	file_reader_init(&reader->base, &format, definition, environment);
	reader->base.input.lacks_number_options = true;
	desc = reader->base.base.desc;
	reader->document = document ? column_index(desc, document) : -1;
	if (document != NULL && reader->document < 0)
		report_invalid_option("document", "must name one of the columns");

	reader->sources = palloc(desc->natts * sizeof(int));
	reader->is_json = palloc(desc->natts * sizeof(bool));
	reader->nested = palloc(desc->natts * sizeof(TupleDesc));
	for (int i = 0; i < desc->natts; i++)
	{
		Oid			type = getBaseType(TupleDescAttr(desc, i)->atttypid);

		reader->is_json[i] = type == JSONOID || type == JSONBOID;
		reader->nested[i] = type_is_array(type) || type_is_rowtype(type) ? single_column(desc, i) : NULL;
	}
	reader->line_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride JSON line",
												 ALLOCSET_DEFAULT_SIZES);
	return &reader->base.base;
}

const ReaderMethods jsonl_reader_methods = {
	.kind = "jsonl_reader",
	.open = jsonl_reader_open,
};
