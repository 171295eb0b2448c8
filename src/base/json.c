/*
 * json.c
 *		Reading and building the jsonb objects in which state is stored.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/refusals.h"

static JsonbValue *
find_member(Jsonb *object, const char *key)
{
	if (object == NULL || !JB_ROOT_IS_OBJECT(object))
		return NULL;
	return getKeyJsonValueFromContainer(&object->root, key, (int) strlen(key), NULL);
}

bool
json_has_key(Jsonb *object, const char *key)
{
	return find_member(object, key) != NULL;
}

JsonbValue *
json_member(Jsonb *object, const char *key)
{
	JsonbValue *value = find_member(object, key);

	return value != NULL && value->type != jbvNull ? value : NULL;
}

static char *
value_text(JsonbValue *value)
{
	if (value == NULL || value->type == jbvNull)
		return NULL;
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	return json_to_string(JsonbValueToJsonb(value));
}

char *
json_text(Jsonb *object, const char *key)
{
	return value_text(json_member(object, key));
}

/* For an argument of a constructor. */
char *
json_required_text(Jsonb *object, const char *key)
{
	char	   *value = json_text(object, key);

	if (value == NULL)
		report_null_argument(key);
	return value;
}

int64
json_int(Jsonb *object, const char *key, int64 absent)
{
	char	   *value = json_text(object, key);

	return value ? pg_strtoint64(value) : absent;
}

int64
json_int_between(Jsonb *object, const char *key, int64 minimum, int64 maximum, int64 absent)
{
	if (json_member(object, key) == NULL)
		return absent;
	return require_range(key, json_int(object, key, 0), minimum, maximum, "");
}

double
json_float(Jsonb *object, const char *key, double absent)
{
	char	   *value = json_text(object, key);

	return value ? DatumGetFloat8(DirectFunctionCall1(float8in, CStringGetDatum(value))) : absent;
}

bool
json_bool(Jsonb *object, const char *key, bool absent)
{
	char	   *value = json_text(object, key);

	return value ? DatumGetBool(DirectFunctionCall1(boolin, CStringGetDatum(value))) : absent;
}

/* Reads an interval. */
int64
json_milliseconds(Jsonb *object, const char *key, int64 absent)
{
	char	   *value = json_text(object, key);
	Datum		interval;
	double		seconds;

	if (value == NULL)
		return absent;
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(value),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	seconds = DatumGetFloat8(DirectFunctionCall2(interval_part,
												 CStringGetTextDatum("epoch"), interval));
	return (int64) ceil(Max(Min(seconds * 1000, 1e14), -1e14));
}

Jsonb *
json_child(Jsonb *object, const char *key)
{
	JsonbValue *value = json_member(object, key);

	return value ? JsonbValueToJsonb(value) : NULL;
}

/* The elements of an array member; any other value is a list of one. */
static List *
member_elements(Jsonb *object, const char *key)
{
	JsonbValue *array = json_member(object, key);
	List	   *elements = NIL;

	if (array == NULL)
		return NIL;
	if (array->type != jbvBinary || !JsonContainerIsArray(array->val.binary.data))
		return list_make1(array);
	for (uint32 i = 0; i < JsonContainerSize(array->val.binary.data); i++)
		elements = lappend(elements, getIthJsonbValueFromContainer(array->val.binary.data, i));
	return elements;
}

List *
json_children(Jsonb *object, const char *key)
{
	List	   *children = NIL;

	foreach_ptr(JsonbValue, element, member_elements(object, key))
		children = lappend(children, JsonbValueToJsonb(element));
	return children;
}

/* A JSON null becomes a NULL element. */
List *
json_texts(Jsonb *object, const char *key)
{
	List	   *texts = NIL;

	foreach_ptr(JsonbValue, element, member_elements(object, key))
		texts = lappend(texts, value_text(element));
	return texts;
}

List *
json_keys(Jsonb *object)
{
	List	   *keys = NIL;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue	value;

	if (object == NULL)
		return NIL;
	iterator = JsonbIteratorInit(&object->root);
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (token == WJB_KEY)
			keys = lappend(keys, value_text(&value));
	return keys;
}

char *
json_to_string(Jsonb *value)
{
	return JsonbToCString(NULL, &value->root, (int) VARSIZE(value));
}

/* NULL equals nothing. */
bool
json_equal(Jsonb *a, Jsonb *b)
{
	return a != NULL && b != NULL && compareJsonbContainers(&a->root, &b->root) == 0;
}

Jsonb *
json_copy(Jsonb *value, MemoryContext context)
{
	if (value == NULL)
		return NULL;
	return memcpy(MemoryContextAlloc(context, VARSIZE(value)), value, VARSIZE(value));
}

void
json_replace(Jsonb **kept, Jsonb *value, MemoryContext context)
{
	Jsonb	   *outdated = *kept;

	*kept = value != NULL ? json_copy(value, context) : NULL;
	if (outdated != NULL)
		pfree(outdated);
}

Jsonb *
json_merge(Jsonb *base, Jsonb *overrides)
{
	if (base == NULL || overrides == NULL)
		return base ? base : overrides;
	return DatumGetJsonbP(DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(base),
											  JsonbPGetDatum(overrides)));
}

static void
push_text(JsonBuilder *builder, JsonbIteratorToken token, const char *text)
{
	JsonbValue	value = {.type = text ? jbvString : jbvNull};

	value.val.string.val = unconstify(char *, text);
	value.val.string.len = text ? (int) strlen(text) : 0;
	pushJsonbValue(&builder->state, token, &value);
}

static void
push_child(JsonBuilder *builder, JsonbIteratorToken token, Jsonb *child)
{
	JsonbValue	value;

	if (!JsonbExtractScalar(&child->root, &value))
		JsonbToJsonbValue(child, &value);
	pushJsonbValue(&builder->state, token, &value);
}

static void
put_value(JsonBuilder *builder, const char *key, JsonbValue *value)
{
	push_text(builder, WJB_KEY, key);
	pushJsonbValue(&builder->state, WJB_VALUE, value);
}

void
json_begin(JsonBuilder *builder)
{
	builder->state = NULL;
	pushJsonbValue(&builder->state, WJB_BEGIN_OBJECT, NULL);
}

void
json_put_text(JsonBuilder *builder, const char *key, const char *value)
{
	if (value == NULL)
		return;
	push_text(builder, WJB_KEY, key);
	push_text(builder, WJB_VALUE, value);
}

void
json_put_int(JsonBuilder *builder, const char *key, int64 value)
{
	put_value(builder, key,
			  &(JsonbValue) {.type = jbvNumeric, .val.numeric = int64_to_numeric(value)});
}

void
json_put_bool(JsonBuilder *builder, const char *key, bool value)
{
	put_value(builder, key, &(JsonbValue) {.type = jbvBool, .val.boolean = value});
}

void
json_put_null(JsonBuilder *builder, const char *key)
{
	push_text(builder, WJB_KEY, key);
	push_text(builder, WJB_VALUE, NULL);
}

void
json_put_child(JsonBuilder *builder, const char *key, Jsonb *value)
{
	if (value == NULL)
		return;
	push_text(builder, WJB_KEY, key);
	push_child(builder, WJB_VALUE, value);
}

/* Copies one member of another object, a JSON null too. */
void
json_put_member(JsonBuilder *builder, Jsonb *from, const char *key)
{
	JsonbValue *value = find_member(from, key);

	if (value != NULL)
		put_value(builder, key, value);
}

void
json_put_texts(JsonBuilder *builder, const char *key, List *values)
{
	push_text(builder, WJB_KEY, key);
	pushJsonbValue(&builder->state, WJB_BEGIN_ARRAY, NULL);
	foreach_ptr(char, value, values)
		push_text(builder, WJB_ELEM, value);
	pushJsonbValue(&builder->state, WJB_END_ARRAY, NULL);
}

/* A NULL element becomes a JSON null. */
void
json_put_children(JsonBuilder *builder, const char *key, List *values)
{
	push_text(builder, WJB_KEY, key);
	pushJsonbValue(&builder->state, WJB_BEGIN_ARRAY, NULL);
	foreach_ptr(Jsonb, value, values)
	{
		if (value == NULL)
			push_text(builder, WJB_ELEM, NULL);
		else
			push_child(builder, WJB_ELEM, value);
	}
	pushJsonbValue(&builder->state, WJB_END_ARRAY, NULL);
}

Jsonb *
json_finish(JsonBuilder *builder)
{
	return JsonbValueToJsonb(pushJsonbValue(&builder->state, WJB_END_OBJECT, NULL));
}

Jsonb *
json_empty_object(void)
{
	JsonBuilder builder;

	json_begin(&builder);
	return json_finish(&builder);
}

Jsonb *
json_with_text(Jsonb *object, const char *key, const char *value)
{
	JsonBuilder member;

	json_begin(&member);
	json_put_text(&member, key, value);
	return json_merge(object, json_finish(&member));
}

Jsonb *
json_with_int(Jsonb *object, const char *key, int64 value)
{
	JsonBuilder member;

	json_begin(&member);
	json_put_int(&member, key, value);
	return json_merge(object, json_finish(&member));
}

Jsonb *
json_with_child(Jsonb *object, const char *key, Jsonb *value)
{
	JsonBuilder member;

	json_begin(&member);
	json_put_child(&member, key, value);
	return json_merge(object, json_finish(&member));
}
