/*
 * marks.c
 *		Where incremental steps stand.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "repository/censuses.h"
#include "repository/marks.h"
#include "repository/store.h"

#define PARAMS_KEY \
	"encode(substr(sha256(convert_to(concat((SELECT salt FROM stride.job WHERE id = $1), $3), 'UTF8')), 1, 16), 'hex')::uuid"

int64
mark_find(int64 job_id, const char *step_name, Jsonb *params)
{
	Rows	   *rows = STORE("SELECT id FROM stride.mark WHERE job_id = $1 AND step_name = $2 AND key = " PARAMS_KEY,
							 ARG_INT(job_id), arg_text(step_name), arg_json(params));

	return rows->count > 0 ? row_int(rows, 0, "id") : 0;
}

int64
mark_ensure(int64 job_id, const char *step_name, Jsonb *params)
{
	int64		id;

	while ((id = mark_find(job_id, step_name, params)) == 0)
		STORE("INSERT INTO stride.mark (job_id, step_name, key, params) VALUES ($1, $2, " PARAMS_KEY ", $3) ON CONFLICT DO NOTHING",
			  ARG_INT(job_id), arg_text(step_name), arg_json(params));
	return id;
}

List *
marks_params(int64 job_id, const char *step_name)
{
	Rows	   *rows = STORE("SELECT params FROM stride.mark WHERE job_id = $1 AND step_name = $2",
							 ARG_INT(job_id), arg_text(step_name));
	List	   *params = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		params = lappend(params, row_json(rows, row, "params"));
	return params;
}

Mark *
mark_lock(int64 job_id, const char *step_name, Jsonb *params)
{
	Mark	   *mark = palloc(sizeof(Mark));
	Rows	   *rows;

	while ((rows = STORE("SELECT * FROM stride.mark WHERE job_id = $1 AND step_name = $2 AND key = " PARAMS_KEY " FOR UPDATE",
						 ARG_INT(job_id), arg_text(step_name), arg_json(params)))->count == 0)
		mark_ensure(job_id, step_name, params);
	*mark = (Mark) {
		row_int(rows, 0, "id"), job_id, step_name, row_text(rows, 0, "value"), row_text(rows, 0, "key_column"),
		row_int(rows, 0, "checked_at"), row_json(rows, 0, "evidence"), row_text(rows, 0, "sealed"),
		row_int(rows, 0, "late_keys_seen")
	};
	return mark;
}

void
mark_save(const Mark *mark)
{
	STORE("UPDATE stride.mark SET value = $2, key_column = $3, checked_at = $4, evidence = $5, sealed = $6, late_keys_seen = $7 "
		  "WHERE id = $1",
		  ARG_INT(mark->id), arg_text(mark->value), arg_text(mark->key_column), arg_time(mark->checked_at), arg_json(mark->evidence),
		  arg_text(mark->sealed), ARG_INT(mark->late_keys_seen));
}

char *
mark_sealed(int64 mark_id)
{
	Rows	   *rows = STORE("SELECT sealed FROM stride.mark WHERE id = $1", ARG_INT(mark_id));

	return rows->count > 0 ? row_text(rows, 0, "sealed") : NULL;
}

/* A range that is being cut leaves new ones, which the statement that waited for it does not see. */
void
mark_forget_progress(int64 mark_id)
{
	while (STORE("DELETE FROM stride.unread_range WHERE mark_id = $1", ARG_INT(mark_id))->count > 0)
		;
	STORE("DELETE FROM stride.loaded_file WHERE mark_id = $1", ARG_INT(mark_id));
}

static List *
ranges_from_rows(const Rows *rows)
{
	List	   *ranges = NIL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		UnreadRange *range = palloc(sizeof(UnreadRange));

		*range = (UnreadRange) {
			row_json(rows, row, "after"), row_json(rows, row, "through"), row_text(rows, row, "signature"),
			row_bool(rows, row, "is_settled")
		};
		ranges = lappend(ranges, range);
	}
	return ranges;
}

List *
unread_ranges(int64 mark_id)
{
	return ranges_from_rows(STORE("SELECT * FROM stride.unread_range WHERE mark_id = $1 ORDER BY place", ARG_INT(mark_id)));
}

void
unread_range_add(const Mark *mark, const UnreadRange *range)
{
	STORE("INSERT INTO stride.unread_range (mark_id, job_id, after, through, signature, is_settled, since, place) "
		  "SELECT $1, $2, $3, $4, $5, $6, coalesce($7, now()), ARRAY[coalesce(max(place[1]), 0) + 1] "
		  "FROM stride.unread_range WHERE mark_id = $1",
		  ARG_INT(mark->id), ARG_INT(mark->job_id), arg_json(range->after), arg_json(range->through),
		  arg_text(range->signature), ARG_BOOL(range->is_settled), arg_time(mark->checked_at));
}

/* If it was found settled after our snapshot was taken, that snapshot may lack its late rows. */
static UnreadRange *
lock_range(const char *sql, int64 mark_id, Jsonb *through)
{
	Rows	   *rows = STORE(sql, ARG_INT(mark_id), arg_json(through));
	UnreadRange *range;

	if (rows->count == 0)
		return NULL;
	range = linitial(ranges_from_rows(rows));
	range->is_settled &= !XidInMVCCSnapshot(DatumGetTransactionId(row_datum(rows, 0, "xmin")), GetActiveSnapshot());
	return range;
}

#define LOCK_RANGE "SELECT *, xmin FROM stride.unread_range WHERE mark_id = $1 AND through = $2 FOR UPDATE"

UnreadRange *
unread_range_lock(int64 mark_id, Jsonb *through)
{
	return lock_range(LOCK_RANGE, mark_id, through);
}

UnreadRange *
unread_range_lock_if_free(int64 mark_id, Jsonb *through)
{
	return lock_range(LOCK_RANGE " SKIP LOCKED", mark_id, through);
}

void
unread_range_save(int64 mark_id, const UnreadRange *range)
{
	STORE("UPDATE stride.unread_range SET after = $3, is_settled = is_settled OR $4 "
		  "WHERE mark_id = $1 AND through = $2",
		  ARG_INT(mark_id), arg_json(range->through), arg_json(range->after), ARG_BOOL(range->is_settled));
}

void
unread_range_delete(int64 mark_id, const UnreadRange *range)
{
	STORE("DELETE FROM stride.unread_range WHERE mark_id = $1 AND through = $2", ARG_INT(mark_id), arg_json(range->through));
}

/* Each cut takes a range off the front of what is left. */
void
unread_range_cut(int64 mark_id, const UnreadRange *range, List *cuts)
{
	foreach_ptr(Jsonb, cut, cuts)
		STORE("WITH front AS ("
			  "  INSERT INTO stride.unread_range (mark_id, job_id, after, through, signature, is_settled, since, place)"
			  "  SELECT mark_id, job_id, after, $3, signature, is_settled, since, place || 0"
			  "  FROM stride.unread_range WHERE mark_id = $1 AND through = $2) "
			  "UPDATE stride.unread_range SET after = $3, place = place || 1 WHERE mark_id = $1 AND through = $2",
			  ARG_INT(mark_id), arg_json(range->through), arg_json(cut));
}

void
marks_delete_job(int64 job_id)
{
	STORE("WITH marks AS (DELETE FROM stride.mark WHERE job_id = $1 RETURNING id),"
		  "  ranges AS (DELETE FROM stride.unread_range WHERE mark_id = ANY (ARRAY(TABLE marks))) "
		  "DELETE FROM stride.loaded_file WHERE mark_id = ANY (ARRAY(TABLE marks))", ARG_INT(job_id));
	censuses_delete(job_id, NULL);
}
