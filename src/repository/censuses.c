/*
 * censuses.c
 *		The record of which rows the table of an incremental reader has had.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "base/json.h"
#include "compat.h"
#include "repository/censuses.h"
#include "repository/store.h"

void
censuses_lock(int64 job_id, const char *step_name)
{
	LockDatabaseObject(store_relation("census"), hash_combine((uint32) job_id, string_hash(step_name, strlen(step_name) + 1)), 0,
					   ExclusiveLock);
}

Census *
census_load(int64 job_id, const char *step_name, const char *key_column)
{
	StoreArg	args[] = {ARG_INT(job_id), arg_text(step_name), arg_text(key_column)};
	Rows	   *rows = store_run("SELECT * FROM stride.census WHERE job_id = $1 AND step_name = $2 AND key_column = $3",
								 args, lengthof(args));
	Census	   *census = palloc(sizeof(Census));

	if (rows->count == 0)
		rows = store_run("INSERT INTO stride.census (job_id, step_name, key_column) VALUES ($1, $2, $3) RETURNING *",
						 args, lengthof(args));
	*census = (Census) {
		row_int(rows, 0, "id"), job_id, row_text(rows, 0, "sealed"), row_int(rows, 0, "entries"),
		row_int(rows, 0, "live_entries"), row_json(rows, 0, "state")
	};
	return census;
}

void
census_save(const Census *census, Oid source)
{
	STORE("UPDATE stride.census SET sealed = $2, entries = $3, live_entries = $4, state = $5, source = $6 WHERE id = $1",
		  ARG_INT(census->id), arg_text(census->sealed), ARG_INT(census->entries), ARG_INT(census->live_entries),
		  arg_json(census->state), ARG_OID(source));
}

void
censuses_delete(int64 job_id, const char *step_name)
{
	STORE("WITH gone AS ("
		  "  DELETE FROM stride.census c WHERE job_id = $1 AND ($2 IS NULL OR step_name = $2 AND NOT EXISTS ("
		  "    SELECT FROM stride.mark WHERE (job_id, step_name, key_column) = ($1, $2, c.key_column) AND value IS NOT NULL))"
		  "  RETURNING id),"
		  "  blocks AS (DELETE FROM stride.census_block WHERE census_id = ANY (ARRAY(TABLE gone))),"
		  "  pages AS (DELETE FROM stride.unsealed_pages WHERE census_id = ANY (ARRAY(TABLE gone))) "
		  "DELETE FROM stride.late_keys WHERE census_id = ANY (ARRAY(TABLE gone))", ARG_INT(job_id), arg_text(step_name));
}

#define ARG_POSITION(census, position) \
	ARG_INT((census)->id), ARG_INT((position).place), ARG_INT((position).hash), ARG_INT((position).partition)

bytea *
census_block_at(const Census *census, CensusPosition position)
{
	Rows	   *rows = STORE("SELECT entries FROM stride.census_block WHERE census_id = $1 AND (place, hash, partition) <= ($2, $3, $4) "
							 "ORDER BY place DESC, hash DESC, partition DESC LIMIT 1", ARG_POSITION(census, position));

	return rows->count > 0 ? DatumGetByteaPP(row_datum(rows, 0, "entries")) : NULL;
}

CensusPosition
census_block_after(const Census *census, CensusPosition position)
{
	Rows	   *rows = STORE("SELECT place, hash, partition FROM stride.census_block "
							 "WHERE census_id = $1 AND (place, hash, partition) > ($2, $3, $4) ORDER BY place, hash, partition LIMIT 1",
							 ARG_POSITION(census, position));

	return rows->count == 0 ? LAST_CENSUS_POSITION :
		(CensusPosition) {row_int(rows, 0, "place"), row_int(rows, 0, "hash"), row_int(rows, 0, "partition")};
}

void
census_block_add(const Census *census, CensusPosition first, bytea *entries)
{
	StoreArg	packed = {BYTEAOID, PointerGetDatum(entries), false};

	STORE("INSERT INTO stride.census_block (census_id, place, hash, partition, job_id, entries) VALUES ($1, $2, $3, $4, $5, $6)",
		  ARG_POSITION(census, first), ARG_INT(census->job_id), packed);
}

void
census_block_delete(const Census *census, CensusPosition first)
{
	STORE("DELETE FROM stride.census_block WHERE (census_id, place, hash, partition) = ($1, $2, $3, $4)", ARG_POSITION(census, first));
}

void
unsealed_pages_add(const Census *census, const UnsealedPages *unsealed)
{
	text	   *bytes = cstring_to_text_with_len((const char *) unsealed->pages, unsealed->count * (int) sizeof(BlockNumber));
	StoreArg	pages = {BYTEAOID, PointerGetDatum(bytes), false};

	STORE("INSERT INTO stride.unsealed_pages (census_id, lowest, job_id, heap, pages) VALUES ($1, $2, $3, $4, $5)",
		  ARG_INT(census->id), arg_text(unsealed->lowest), ARG_INT(census->job_id), ARG_OID(unsealed->heap), pages);
}

List *
unsealed_pages_take(const Census *census, bool (*is_due) (const char *key, const void *arg), const void *arg)
{
	Rows	   *rows = STORE("SELECT ctid AS place, lowest FROM stride.unsealed_pages WHERE census_id = $1", ARG_INT(census->id));
	ArrayBuildState *due = NULL;
	List	   *taken = NIL;

	for (uint64 i = 0; i < rows->count; i++)
	{
		if (is_due == NULL || is_due(row_text(rows, i, "lowest"), arg))
			due = accumArrayResult(due, row_datum(rows, i, "place"), false, TIDOID, CurrentMemoryContext);
	}
	if (due == NULL)
		return NIL;
	rows = STORE("DELETE FROM stride.unsealed_pages WHERE ctid = ANY ($1) RETURNING *", arg_array(due));
	for (uint64 i = 0; i < rows->count; i++)
	{
		UnsealedPages *unsealed = palloc(sizeof(UnsealedPages));
		bytea	   *pages = DatumGetByteaPP(row_datum(rows, i, "pages"));

		unsealed->heap = DatumGetObjectId(row_datum(rows, i, "heap"));
		unsealed->lowest = row_text(rows, i, "lowest");
		unsealed->count = (int) Min(VARSIZE_ANY_EXHDR(pages) / sizeof(BlockNumber), lengthof(unsealed->pages));
		memcpy(unsealed->pages, VARDATA_ANY(pages), unsealed->count * sizeof(BlockNumber));
		taken = lappend(taken, unsealed);
	}
	return taken;
}

void
late_keys_add(const Census *census, List *keys)
{
	JsonBuilder batch;

	json_begin(&batch);
	json_put_texts(&batch, "keys", keys);
	STORE("INSERT INTO stride.late_keys (census_id, job_id, batch) VALUES ($1, $2, $3)",
		  ARG_INT(census->id), ARG_INT(census->job_id), arg_json(json_finish(&batch)));
}

List *
late_keys_next(const Census *census, int64 *id)
{
	Rows	   *rows = STORE("SELECT id, batch FROM stride.late_keys WHERE census_id = $1 AND id > $2 ORDER BY id LIMIT 1",
							 ARG_INT(census->id), ARG_INT(*id));

	if (rows->count == 0)
		return NIL;
	*id = row_int(rows, 0, "id");
	return json_texts(row_json(rows, 0, "batch"), "keys");
}

void
late_keys_trim(const Census *census)
{
	STORE("DELETE FROM stride.late_keys WHERE census_id = $1 AND id <= ("
		  "  SELECT min(m.late_keys_seen) FROM stride.census c JOIN stride.mark m USING (job_id, step_name, key_column)"
		  "  WHERE c.id = $1 AND m.sealed IS NOT NULL)", ARG_INT(census->id));
}
