/*
 * instances.c
 *		The stored instances of jobs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "repository/instances.h"
#include "repository/store.h"

Instance *
instance_find(int64 id)
{
	Rows	   *rows = STORE("SELECT i.*, coalesce(e.status, i.purged_status) AS status, e.held "
							 "FROM stride.job_instance i "
							 "LEFT JOIN stride.job_execution e ON e.id = i.last_execution_id "
							 "WHERE i.id = $1", ARG_INT(id));
	Instance   *instance;

	if (rows->count == 0)
		return NULL;
	instance = palloc(sizeof(Instance));
	instance->id = id;
	instance->job_id = row_int(rows, 0, "job_id");
	instance->key = *DatumGetUUIDP(row_datum(rows, 0, "key"));
	instance->run = (int) row_int(rows, 0, "run");
	instance->params = row_json(rows, 0, "params");
	instance->defaults = row_json(rows, 0, "defaults");
	instance->settings = row_json(rows, 0, "settings");
	instance->last_execution_id = row_int(rows, 0, "last_execution_id");
	instance->created_at = row_int(rows, 0, "created_at");
	instance->status = status_from_name(row_text(rows, 0, "status"));
	instance->held = row_text(rows, 0, "held");
	return instance;
}

/* Two statements, so that the second sees what the lock's holder did. */
Instance *
instance_lock(int64 id)
{
	STORE("SELECT FROM stride.job_instance WHERE id = $1 FOR NO KEY UPDATE", ARG_INT(id));
	return instance_find(id);
}

/*
 * Not in SQL: under SERIALIZABLE that would take predicate locks on the index,
 * and launches with unrelated parameters would fail one another.
 */
Instance *
instance_find_newest(int64 job_id, const pg_uuid_t *key)
{
	Relation	table = table_open(store_relation("job_instance"), AccessShareLock);
	Relation	index = index_open(store_relation("job_instance_key"), AccessShareLock);
	Oid			table_id = RelationGetRelid(table);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple	tuple;
	int64		id = 0;
	bool		isnull;

	ScanKeyInit(&keys[0], get_attnum(table_id, "job_id"), BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(job_id));
	ScanKeyInit(&keys[1], get_attnum(table_id, "key"), BTEqualStrategyNumber, F_UUID_EQ,
				PointerGetDatum(key));
	scan = systable_beginscan_ordered(table, index, SnapshotSelf, lengthof(keys), keys);
	if (HeapTupleIsValid(tuple = systable_getnext_ordered(scan, BackwardScanDirection)))
		id = DatumGetInt64(heap_getattr(tuple, get_attnum(table_id, "id"),
										RelationGetDescr(table), &isnull));
	systable_endscan_ordered(scan);
	index_close(index, AccessShareLock);
	table_close(table, AccessShareLock);
	return id ? instance_find(id) : NULL;
}

bool
instance_insert(Instance *instance)
{
	Rows	   *rows = STORE("INSERT INTO stride.job_instance"
							 "  (job_id, key, run, params, defaults, settings, last_execution_id) "
							 "VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING id",
							 ARG_INT(instance->job_id),
							 (StoreArg) {UUIDOID, PointerGetDatum(&instance->key), false},
							 ARG_INT(instance->run), arg_json(instance->params),
							 arg_json(instance->defaults), arg_json(instance->settings),
							 ARG_INT(instance->last_execution_id));

	if (rows->count > 0)
		instance->id = row_int(rows, 0, "id");
	return rows->count > 0;
}

void
instance_update(const Instance *instance)
{
	STORE("UPDATE stride.job_instance SET defaults = $2, last_execution_id = $3 WHERE id = $1",
		  ARG_INT(instance->id), arg_json(instance->defaults), ARG_INT(instance->last_execution_id));
}
