/*
 * json.h
 *		Reading and building the jsonb objects in which state is stored.
 */
#ifndef STRIDE_BASE_JSON_H
#define STRIDE_BASE_JSON_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* A NULL object, a missing member and a JSON null all read as absent. */
extern JsonbValue *json_member(Jsonb *object, const char *key);
extern char *json_text(Jsonb *object, const char *key);
extern char *json_required_text(Jsonb *object, const char *key);
extern int64 json_int(Jsonb *object, const char *key, int64 absent);
extern int64 json_int_between(Jsonb *object, const char *key, int64 minimum, int64 maximum, int64 absent);
extern double json_float(Jsonb *object, const char *key, double absent);
extern bool json_bool(Jsonb *object, const char *key, bool absent);
extern int64 json_milliseconds(Jsonb *object, const char *key, int64 absent);
extern Jsonb *json_child(Jsonb *object, const char *key);
extern List *json_children(Jsonb *object, const char *key);
extern List *json_texts(Jsonb *object, const char *key);
extern List *json_keys(Jsonb *object);

/* True for a JSON null too. */
extern bool json_has_key(Jsonb *object, const char *key);

extern char *json_to_string(Jsonb *value);
extern Jsonb *json_empty_object(void);
extern bool json_equal(Jsonb *a, Jsonb *b);
extern Jsonb *json_copy(Jsonb *value, MemoryContext context);

/* Frees what "*kept" points to, and puts a copy there.  Either may be NULL. */
extern void json_replace(Jsonb **kept, Jsonb *value, MemoryContext context);

extern Jsonb *json_merge(Jsonb *base, Jsonb *overrides);

/* A copy of an object, which may be NULL, with one member set.  A NULL text or child changes nothing. */
extern Jsonb *json_with_text(Jsonb *object, const char *key, const char *value);
extern Jsonb *json_with_int(Jsonb *object, const char *key, int64 value);
extern Jsonb *json_with_child(Jsonb *object, const char *key, Jsonb *value);

/* Builds one object.  A NULL text or child adds nothing. */
typedef struct JsonBuilder
{
	JsonbParseState *state;
} JsonBuilder;

extern void json_begin(JsonBuilder *builder);
extern void json_put_text(JsonBuilder *builder, const char *key, const char *value);
extern void json_put_int(JsonBuilder *builder, const char *key, int64 value);
extern void json_put_bool(JsonBuilder *builder, const char *key, bool value);
extern void json_put_null(JsonBuilder *builder, const char *key);
extern void json_put_child(JsonBuilder *builder, const char *key, Jsonb *value);
extern void json_put_member(JsonBuilder *builder, Jsonb *from, const char *key);
extern void json_put_texts(JsonBuilder *builder, const char *key, List *values);
extern void json_put_children(JsonBuilder *builder, const char *key, List *values);
extern Jsonb *json_finish(JsonBuilder *builder);

#endif							/* STRIDE_BASE_JSON_H */
