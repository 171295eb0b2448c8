/*
 * skip_mending.c
 *		Amending and dismissing the record of one skipped item.
 */
#include "postgres.h"

#include "repository/skip_mending.h"
#include "repository/store.h"

SkipState *
skip_find(int64 id)
{
	Rows	   *rows = STORE("SELECT k.job_id, s.instance_id, s.kind, k.item, k.raw_line IS NOT NULL AS has_line "
							 "FROM stride.skipped_item k JOIN stride.step_execution s ON s.id = k.step_execution_id "
							 "WHERE k.id = $1", ARG_INT(id));
	SkipState  *skip;

	if (rows->count == 0)
		return NULL;
	skip = palloc(sizeof(SkipState));
	*skip = (SkipState) {
		id, row_int(rows, 0, "job_id"), row_int(rows, 0, "instance_id"), row_text(rows, 0, "kind"),
		row_json(rows, 0, "item"), row_bool(rows, 0, "has_line")
	};
	return skip;
}

bool
skip_lock(SkipState *skip)
{
	Rows	   *rows = STORE("SELECT replay_outcome FROM stride.skipped_item WHERE id = $1 FOR NO KEY UPDATE",
							 ARG_INT(skip->id));

	if (rows->count > 0)
		skip->outcome = row_text(rows, 0, "replay_outcome");
	return rows->count > 0;
}

/*
 * A row of a table is read again for its replay.  Columns that the caller only
 * repeated are not kept, or they would hide later changes to that row.
 */
void
skip_amend(const SkipState *skip, const char *line, Jsonb *item)
{
	STORE("UPDATE stride.skipped_item SET amended_line = coalesce($2, amended_line),"
		  "  amended_item = (SELECT jsonb_object_agg(key, value)"
		  "    FROM jsonb_each(coalesce(amended_item, '{}') || coalesce($3, '{}'))"
		  "    WHERE raw_line IS NOT NULL OR value IS DISTINCT FROM item -> key),"
		  "  replay_outcome = nullif(replay_outcome, 'dismissed') "
		  "WHERE id = $1", ARG_INT(skip->id), arg_text(line), arg_json(item));
}

void
skip_dismiss(const SkipState *skip)
{
	STORE("UPDATE stride.skipped_item SET replay_outcome = 'dismissed' WHERE id = $1", ARG_INT(skip->id));
}
