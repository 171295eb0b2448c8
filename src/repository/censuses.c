/*
 * censuses.c
 *		The record of which rows the table of an incremental reader has had.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "storage/lmgr.h"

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

static Census *
census_from_rows(const Rows *rows)
{
	Census	   *census = palloc(sizeof(Census));

	*census = (Census) {row_int(rows, 0, "id"), row_int(rows, 0, "job_id"), row_text(rows, 0, "sealed"), row_json(rows, 0, "state")};
	return census;
}

Census *
census_find(int64 job_id, const char *step_name, const char *key_column)
{
	Rows	   *rows = STORE("SELECT * FROM stride.census WHERE job_id = $1 AND step_name = $2 AND key_column = $3",
							 ARG_INT(job_id), arg_text(step_name), arg_text(key_column));

	return rows->count > 0 ? census_from_rows(rows) : NULL;
}

Census *
census_load(int64 job_id, const char *step_name, const char *key_column)
{
	Census	   *census = census_find(job_id, step_name, key_column);

	return census != NULL ? census :
		census_from_rows(STORE("INSERT INTO stride.census (job_id, step_name, key_column) VALUES ($1, $2, $3) RETURNING *",
							   ARG_INT(job_id), arg_text(step_name), arg_text(key_column)));
}

void
census_save(const Census *census, Oid source)
{
	STORE("UPDATE stride.census SET sealed = $2, state = $3, source = $4 WHERE id = $1",
		  ARG_INT(census->id), arg_text(census->sealed), arg_json(census->state), ARG_OID(source));
}

void
censuses_delete(int64 job_id, const char *step_name)
{
	STORE("WITH gone AS ("
		  "  DELETE FROM stride.census c WHERE job_id = $1 AND ($2 IS NULL OR step_name = $2 AND NOT EXISTS ("
		  "    SELECT FROM stride.mark WHERE (job_id, step_name, key_column) = ($1, $2, c.key_column) AND value IS NOT NULL))"
		  "  RETURNING id),"
		  "  blocks AS (DELETE FROM stride.census_block WHERE census_id = ANY (ARRAY(TABLE gone))) "
		  "DELETE FROM stride.late_keys WHERE census_id = ANY (ARRAY(TABLE gone))", ARG_INT(job_id), arg_text(step_name));
}

CensusBlock
census_block_at(const Census *census, Oid heap, BlockNumber page)
{
	Rows	   *rows = STORE("SELECT b.*, coalesce((SELECT first_page FROM stride.census_block "
							 "  WHERE census_id = $1 AND heap = $2 AND first_page > $3 ORDER BY first_page LIMIT 1), $4) AS next_page "
							 "FROM (SELECT) one LEFT JOIN (SELECT first_page, entries FROM stride.census_block "
							 "  WHERE census_id = $1 AND heap = $2 AND first_page <= $3 ORDER BY first_page DESC LIMIT 1) b ON true",
							 ARG_INT(census->id), ARG_OID(heap), ARG_INT(page), ARG_INT(InvalidBlockNumber));
	Datum		entries = row_datum(rows, 0, "entries");

	return (CensusBlock) {
		(BlockNumber) row_int(rows, 0, "first_page"), (BlockNumber) row_int(rows, 0, "next_page"),
		entries != 0 ? DatumGetByteaPP(entries) : NULL
	};
}

void
census_block_add(const Census *census, Oid heap, BlockNumber first_page, const StringInfoData *entries)
{
	StoreArg	packed = {BYTEAOID, PointerGetDatum(cstring_to_text_with_len(entries->data, entries->len)), false};

	STORE("INSERT INTO stride.census_block (census_id, heap, first_page, job_id, entries) VALUES ($1, $2, $3, $4, $5)",
		  ARG_INT(census->id), ARG_OID(heap), ARG_INT(first_page), ARG_INT(census->job_id), packed);
}

void
census_block_delete(const Census *census, Oid heap, BlockNumber first_page)
{
	STORE("DELETE FROM stride.census_block WHERE (census_id, heap, first_page) = ($1, $2, $3)",
		  ARG_INT(census->id), ARG_OID(heap), ARG_INT(first_page));
}

void
census_blocks_delete(const Census *census, Oid heap)
{
	STORE("DELETE FROM stride.census_block WHERE (census_id, heap) = ($1, $2)", ARG_INT(census->id), ARG_OID(heap));
}

void
late_keys_add(const Census *census, int64 mark_id, List *keys)
{
	JsonBuilder batch;

	json_begin(&batch);
	json_put_texts(&batch, "keys", keys);
	STORE("INSERT INTO stride.late_keys (census_id, job_id, mark_id, batch) VALUES ($1, $2, $3, $4)",
		  ARG_INT(census->id), ARG_INT(census->job_id), arg_id(mark_id), arg_json(json_finish(&batch)));
}

List *
late_keys_next(const Census *census, int64 mark_id, int64 *id)
{
	Rows	   *rows;

	while ((rows = STORE("SELECT id, CASE WHEN mark_id = $3 IS NOT FALSE THEN batch END AS batch FROM stride.late_keys "
						 "WHERE census_id = $1 AND id > $2 ORDER BY id LIMIT 1", ARG_INT(census->id), ARG_INT(*id), ARG_INT(mark_id)))->count > 0)
	{
		*id = row_int(rows, 0, "id");
		if (row_json(rows, 0, "batch") != NULL)
			return json_texts(row_json(rows, 0, "batch"), "keys");
	}
	return NIL;
}

void
late_keys_trim(const Census *census)
{
	STORE("DELETE FROM stride.late_keys WHERE census_id = $1 AND id <= ("
		  "  SELECT min(m.late_keys_seen) FROM stride.census c JOIN stride.mark m USING (job_id, step_name, key_column)"
		  "  WHERE c.id = $1 AND m.sealed IS NOT NULL)", ARG_INT(census->id));
}
