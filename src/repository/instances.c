/*
 * instances.c
 *		The stored instances of jobs.
 */
#include "postgres.h"

#include "base/json.h"
#include "repository/executions.h"
#include "repository/instances.h"
#include "repository/store.h"

static Rows *
fetch_instance(int64 id)
{
	return store_fetch("job_instance", "job_instance_pkey", &ARG_INT(id), 1);
}

static Instance *
instance_from_rows(const Rows *rows)
{
	Execution  *last;
	Instance   *instance;

	if (rows->count == 0)
		return NULL;

	/* A purge may have deleted it since the instance was read. */
	if ((last = execution_find(row_int(rows, 0, "last_execution_id"))) == NULL &&
		(rows = fetch_instance(row_int(rows, 0, "id")))->count == 0)
		return NULL;
	if (last == NULL && row_text(rows, 0, "purged_status") == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("last execution of job instance %lld is missing", (long long) row_int(rows, 0, "id")),
				 errhint("If a dump is being restored, let that finish.")));

	instance = palloc0(sizeof(Instance));
	instance->id = row_int(rows, 0, "id");
	instance->job_id = row_int(rows, 0, "job_id");
	instance->key = *DatumGetUUIDP(row_datum(rows, 0, "key"));
	instance->run = (int) row_int(rows, 0, "run");
	if ((instance->series_run = (int) row_int(rows, 0, "series_run")) != 0)
		instance->series = *DatumGetUUIDP(row_datum(rows, 0, "series"));
	instance->params = row_json(rows, 0, "params");
	instance->defaults = row_json(rows, 0, "defaults");
	instance->caller_settings = row_json(rows, 0, "caller_settings");
	instance->settings = json_merge(row_json(rows, 0, "settings"), instance->caller_settings);
	instance->last_execution_id = row_int(rows, 0, "last_execution_id");
	instance->created_at = row_int(rows, 0, "created_at");
	instance->status = last ? last->status : status_from_name(row_text(rows, 0, "purged_status"));
	instance->held = last ? last->held : NULL;
	return instance;
}

Instance *
instance_find(int64 id)
{
	return instance_from_rows(fetch_instance(id));
}

/* Two statements, so that the second sees what the lock's holder did. */
Instance *
instance_lock(int64 id)
{
	STORE("SELECT FROM stride.job_instance WHERE id = $1 FOR NO KEY UPDATE", ARG_INT(id));
	return instance_find(id);
}

List *
instances_unfinished(int64 job_id)
{
	Rows	   *rows = STORE("SELECT i.* FROM stride.job_execution e JOIN stride.job_instance i ON i.id = e.instance_id "
							 "WHERE e.job_id = $1 AND e.status IN ('FAILED', 'STOPPED') AND i.last_execution_id = e.id",
							 ARG_INT(job_id));
	List	   *instances = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		instances = lappend(instances, instance_from_rows(&(Rows) {1, rows->desc, &rows->tuples[row]}));
	return instances;
}

static Instance *
find_newest_by(const char *index, int64 job_id, const pg_uuid_t *key)
{
	StoreArg	values[] = {ARG_INT(job_id), ARG_UUID(key)};

	return instance_from_rows(store_fetch("job_instance", index, values, lengthof(values)));
}

Instance *
instance_find_newest(int64 job_id, const pg_uuid_t *key)
{
	return find_newest_by("job_instance_key", job_id, key);
}

Instance *
instance_find_newest_in_series(int64 job_id, const pg_uuid_t *series)
{
	return find_newest_by("job_instance_series", job_id, series);
}

bool
instance_insert(Instance *instance)
{
	Rows	   *rows = STORE("INSERT INTO stride.job_instance (job_id, key, run, series, series_run,"
							 "  params, defaults, settings, caller_settings, last_execution_id) "
							 "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING RETURNING id",
							 ARG_INT(instance->job_id), ARG_UUID(&instance->key), ARG_INT(instance->run),
							 ARG_UUID(&instance->series), arg_id(instance->series_run),
							 arg_json(instance->params), arg_json(instance->defaults), arg_json(instance->settings),
							 arg_json(instance->caller_settings), ARG_INT(instance->last_execution_id));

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
