/*
 * store.h
 *		Running the extension's own SQL on its own tables.
 */
#ifndef STRIDE_REPOSITORY_STORE_H
#define STRIDE_REPOSITORY_STORE_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "compat.h"

/* Only built-in types: no user's code may run while we are the extension's owner. */
typedef struct StoreArg
{
	Oid			type;
	Datum		value;
	bool		isnull;
} StoreArg;

#define ARG_BOOL(v)		((StoreArg) {BOOLOID, BoolGetDatum(v), false})
#define ARG_INT(v)		((StoreArg) {INT8OID, Int64GetDatum(v), false})
#define ARG_OID(v)		((StoreArg) {OIDOID, ObjectIdGetDatum(v), false})
#define ARG_UUID(v)		((StoreArg) {UUIDOID, PointerGetDatum(v), false})
#define ARG_TIME(v)		((StoreArg) {TIMESTAMPTZOID, TimestampTzGetDatum(v), false})

/* These take 0 or NULL for SQL's null. */
extern StoreArg arg_id(int64 id);
extern StoreArg arg_text(const char *text);
extern StoreArg arg_json(Jsonb *json);
extern StoreArg arg_time(TimestampTz time);

extern StoreArg arg_array(ArrayBuildState *elements);

/* A copy of a result, in the caller's memory context. */
typedef struct Rows
{
	uint64		count;			/* returned, or else changed */
	TupleDesc	desc;
	HeapTuple  *tuples;
} Rows;

/*
 * Runs one statement as the extension's owner, on the latest committed state
 * whatever the isolation level.  "sql" must be a constant: its plan is kept.
 */
#define STORE(sql, ...) \
	store_run(sql, (const StoreArg[]) {__VA_ARGS__}, lengthof(((StoreArg[]) {__VA_ARGS__})))
extern Rows *store_run(const char *sql, const StoreArg *args, int count);

/* A query that leaves no lock behind, so that DROP EXTENSION need not wait for the job's SQL that follows it. */
#define STORE_PEEK(sql, ...) \
	store_peek(sql, (const StoreArg[]) {__VA_ARGS__}, lengthof(((StoreArg[]) {__VA_ARGS__})))
extern Rows *store_peek(const char *sql, const StoreArg *args, int count);

/*
 * The last row, if any, that has these values in an index's leading columns.
 * Launches read this way: under SERIALIZABLE, SQL would take predicate locks on
 * the index, and launches of unrelated instances would fail one another.
 */
extern Rows *store_fetch(const char *table, const char *index, const StoreArg *key, int count);

/* A null reads as 0, false or NULL.  row_int() also reads a timestamptz. */
extern Datum row_datum(const Rows *rows, uint64 row, const char *column);
extern int64 row_int(const Rows *rows, uint64 row, const char *column);
extern bool row_bool(const Rows *rows, uint64 row, const char *column);
extern char *row_text(const Rows *rows, uint64 row, const char *column);
extern Jsonb *row_json(const Rows *rows, uint64 row, const char *column);

/* Is a statement of store_run() being executed, rather than one of a user? */
extern bool store_is_running(void);

/* Is the extension there, at the library's version?  The second raises an error if not. */
extern bool store_is_of_this_version(void);
extern void store_check_installation(void);

/* Returns the extension's OID, if any.  From now on, one created again counts as dropped. */
extern Oid	store_pin_installation(void);
pg_noreturn extern void report_extension_dropped(void);

/* One of the extension's tables or indexes. */
extern Oid	store_relation(const char *name);

/* Names this cluster, database and installation.  Transaction ids and OIDs from another mean nothing here. */
extern char *store_database(void);

/* The same, and after a slash the timeline and the base backup.  An execution from elsewhere has no worker here. */
extern char *store_origin(void);

#endif							/* STRIDE_REPOSITORY_STORE_H */
