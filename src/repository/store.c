/*
 * store.c
 *		Running the extension's own SQL on its own tables.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "base/errors.h"
#include "base/role.h"
#include "compat.h"
#include "pg_stride.h"
#include "repository/store.h"

#define MAX_STORE_ARGS 16

typedef struct Installation
{
	Oid			extension;
	Oid			owner;
	char	   *version;
} Installation;

typedef struct KeptPlan
{
	const char *sql;			/* the key is this pointer */
	SPIPlanPtr	plan;
} KeptPlan;

static HTAB *kept_plans;
static Oid	pinned_extension;
static bool is_running;

StoreArg
arg_id(int64 id)
{
	return (StoreArg) {INT8OID, Int64GetDatum(id), id == 0};
}

StoreArg
arg_text(const char *text)
{
	return (StoreArg) {TEXTOID, text ? CStringGetTextDatum(text) : (Datum) 0, text == NULL};
}

StoreArg
arg_json(Jsonb *json)
{
	return (StoreArg) {JSONBOID, PointerGetDatum(json), json == NULL};
}

StoreArg
arg_time(TimestampTz time)
{
	return (StoreArg) {TIMESTAMPTZOID, TimestampTzGetDatum(time), time == 0};
}

StoreArg
arg_array(ArrayBuildState *elements)
{
	return (StoreArg) {get_array_type(elements->element_type), makeArrayResult(elements, CurrentMemoryContext)};
}

static Installation
find_installation(void)
{
	Relation	catalog = table_open(ExtensionRelationId, AccessShareLock);
	Installation found = {0};
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	tuple;
	bool		isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(STRIDE_EXTENSION));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	if (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		found.extension = ((Form_pg_extension) GETSTRUCT(tuple))->oid;
		found.owner = ((Form_pg_extension) GETSTRUCT(tuple))->extowner;
		found.version = TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion,
														 RelationGetDescr(catalog), &isnull));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

Oid
store_pin_installation(void)
{
	return pinned_extension = find_installation().extension;
}

bool
store_is_of_this_version(void)
{
	Installation found = find_installation();

	return OidIsValid(found.extension) && strcmp(found.version, stride_version) == 0;
}

void
report_extension_dropped(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_INTERRUPTED),
			 errmsg("extension \"%s\" has been dropped", STRIDE_EXTENSION)));
}

/* Locked before any table, as DROP EXTENSION does, so that the two cannot deadlock. */
static Installation
require_installation(void)
{
	Installation found = find_installation();

	if (OidIsValid(found.extension))
		LockDatabaseObject(ExtensionRelationId, found.extension, 0, AccessShareLock);
	if (!OidIsValid(found.extension) ||
		(OidIsValid(pinned_extension) && found.extension != pinned_extension))
		report_extension_dropped();
	if (strcmp(found.version, stride_version) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("pg_stride library is version %s, but the extension is version %s",
						stride_version, found.version),
				 errhint("Connect again, and run ALTER EXTENSION pg_stride UPDATE.  "
						 "If the library is preloaded, restart the server first.")));
	return found;
}

void
store_check_installation(void)
{
	require_installation();
}

char *
store_database(void)
{
	return psprintf(UINT64_FORMAT " %u %u", GetSystemIdentifier(), MyDatabaseId, require_installation().extension);
}

/*
 * A base backup that is started as it is keeps its timeline.  But the server
 * keeps the backup's label, which tells the copy from the original.
 */
static const char *
restored_backup(void)
{
	static bool is_known;
	static char start[32];
	FILE	   *label;

	if (!is_known && (label = AllocateFile(BACKUP_LABEL_OLD, "r")) != NULL)
	{
		if (fscanf(label, "START WAL LOCATION:%31[ /0-9A-F]", start) != 1)
			start[0] = '\0';
		FreeFile(label);
	}
	is_known = true;
	return start;
}

char *
store_origin(void)
{
	return psprintf("%s/%u%s", store_database(), GetWALInsertionTimeLine(), restored_backup());
}

/* Without a permission check, since the job's role need not have any. */
Oid
store_relation(const char *name)
{
	require_installation();
	return get_relname_relid(name, get_namespace_oid(STRIDE_SCHEMA, false));
}

bool
store_is_running(void)
{
	return is_running;
}

static SPIPlanPtr
kept_plan(const char *sql, const StoreArg *args, int count)
{
	KeptPlan   *kept;
	SPIPlanPtr	plan;
	Oid			types[MAX_STORE_ARGS];

	if (kept_plans == NULL)
		kept_plans = hash_create("pg_stride plans", 64,
								 &(HASHCTL) {.keysize = sizeof(char *), .entrysize = sizeof(KeptPlan)},
								 HASH_ELEM | HASH_BLOBS);
	if ((kept = hash_search(kept_plans, &sql, HASH_FIND, NULL)) != NULL)
		return kept->plan;

	for (int i = 0; i < count; i++)
		types[i] = args[i].type;
	plan = SPI_prepare_cursor(sql, count, types, CURSOR_OPT_GENERIC_PLAN);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
	kept = hash_search(kept_plans, &sql, HASH_ENTER, NULL);
	kept->plan = plan;
	return plan;
}

static HeapTuple
copy_row(HeapTuple row, TupleDesc desc)
{
	return HeapTupleHasExternal(row) ? toast_flatten_tuple(row, desc) : heap_copytuple(row);
}

static Rows *
copy_result(MemoryContext context)
{
	MemoryContext spi = MemoryContextSwitchTo(context);
	Rows	   *rows = palloc0(sizeof(Rows));

	rows->count = SPI_processed;
	if (SPI_tuptable != NULL)
	{
		rows->desc = CreateTupleDescCopy(SPI_tuptable->tupdesc);
		rows->tuples = palloc(rows->count * sizeof(HeapTuple));
		for (uint64 i = 0; i < rows->count; i++)
			rows->tuples[i] = copy_row(SPI_tuptable->vals[i], rows->desc);
	}
	MemoryContextSwitchTo(spi);
	return rows;
}

static void
execute(const char *sql, const StoreArg *args, int count)
{
	SPIPlanPtr	plan = kept_plan(sql, args, count);
	Datum		values[MAX_STORE_ARGS];
	char		nulls[MAX_STORE_ARGS];
	bool		was_running = is_running;

	for (int i = 0; i < count; i++)
	{
		values[i] = args[i].value;
		nulls[i] = args[i].isnull ? 'n' : ' ';
	}
	is_running = true;
	PG_TRY();
	{
		int			result = SPI_execute_snapshot(plan, values, nulls, GetActiveSnapshot(),
												  InvalidSnapshot, false, true, 0);

		if (result < 0)
			elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(result));
	}
	PG_FINALLY();
	{
		is_running = was_running;
	}
	PG_END_TRY();
}

Rows *
store_run(const char *sql, const StoreArg *args, int count)
{
	MemoryContext caller = CurrentMemoryContext;
	RoleScope	scope;
	Rows	   *rows;

	Assert(count <= MAX_STORE_ARGS);
	role_scope_begin(&scope, require_installation().owner, "pg_catalog, pg_temp");

	/* A kept plan must stay good when a table that was tiny has grown. */
	role_scope_set("enable_seqscan", "off");
	role_scope_set("enable_bitmapscan", "off");
	role_scope_set("jit", "off");

	PushActiveSnapshot(GetLatestSnapshot());
	SPI_connect();
	execute(sql, args, count);
	rows = copy_result(caller);
	SPI_finish();
	PopActiveSnapshot();
	role_scope_end(&scope);
	return rows;
}

typedef struct Peek
{
	const char *sql;
	const StoreArg *args;
	int			count;
	Rows	   *rows;
} Peek;

static void
run_peek(void *arg)
{
	Peek	   *peek = arg;

	peek->rows = store_run(peek->sql, peek->args, peek->count);
}

Rows *
store_peek(const char *sql, const StoreArg *args, int count)
{
	Peek		peek = {sql, args, count};
	ErrorData  *error = try_and_undo(run_peek, &peek);

	if (error != NULL)
		ReThrowError(error);
	return peek.rows;
}

/* A scan with an MVCC snapshot would take predicate locks, so we test visibility ourselves. */
Rows *
store_fetch(const char *table_name, const char *index_name, const StoreArg *key, int count)
{
	Relation	table = table_open(store_relation(table_name), AccessShareLock);
	Relation	index = index_open(store_relation(index_name), AccessShareLock);
	Rows	   *rows = palloc0(sizeof(Rows));
	ScanKeyData keys[INDEX_MAX_KEYS];
	SysScanDesc scan;
	HeapTuple	row;

	rows->desc = CreateTupleDescCopy(RelationGetDescr(table));
	rows->tuples = palloc(sizeof(HeapTuple));
	for (int i = 0; i < count; i++)
		ScanKeyInit(&keys[i], index->rd_index->indkey.values[i], BTEqualStrategyNumber,
					get_opcode(lookup_type_cache(key[i].type, TYPECACHE_EQ_OPR)->eq_opr), key[i].value);

	PushActiveSnapshot(GetLatestSnapshot());
	scan = systable_beginscan_ordered(table, index, SnapshotAny, count, keys);
	while (rows->count == 0 && HeapTupleIsValid(row = systable_getnext_ordered(scan, BackwardScanDirection)))
		if (table_tuple_satisfies_snapshot(table, scan->slot, GetActiveSnapshot()))
			rows->tuples[rows->count++] = copy_row(row, rows->desc);
	systable_endscan_ordered(scan);
	PopActiveSnapshot();
	index_close(index, AccessShareLock);
	table_close(table, NoLock);
	return rows;
}

static Datum
get_column(const Rows *rows, uint64 row, const char *column, Oid *type, bool *isnull)
{
	int			number = SPI_fnumber(rows->desc, column);

	if (number <= 0 || row >= rows->count)
		elog(ERROR, "result has no column \"%s\" in row " UINT64_FORMAT, column, row);
	*type = SPI_gettypeid(rows->desc, number);
	return heap_getattr(rows->tuples[row], number, rows->desc, isnull);
}

Datum
row_datum(const Rows *rows, uint64 row, const char *column)
{
	Oid			type;
	bool		isnull;
	Datum		value = get_column(rows, row, column, &type, &isnull);

	return isnull ? (Datum) 0 : value;
}

/* Of integer, bigint or timestamptz. */
int64
row_int(const Rows *rows, uint64 row, const char *column)
{
	Oid			type;
	bool		isnull;
	Datum		value = get_column(rows, row, column, &type, &isnull);

	if (isnull)
		return 0;
	return type == INT4OID ? DatumGetInt32(value) : DatumGetInt64(value);
}

bool
row_bool(const Rows *rows, uint64 row, const char *column)
{
	return DatumGetBool(row_datum(rows, row, column));
}

char *
row_text(const Rows *rows, uint64 row, const char *column)
{
	Datum		value = row_datum(rows, row, column);

	return value ? TextDatumGetCString(value) : NULL;
}

Jsonb *
row_json(const Rows *rows, uint64 row, const char *column)
{
	Datum		value = row_datum(rows, row, column);

	return value ? DatumGetJsonbP(value) : NULL;
}
