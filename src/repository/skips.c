/*
 * skips.c
 *		The stored records of skipped items.
 */
#include "postgres.h"

#include "repository/skips.h"
#include "repository/store.h"

#define RECORD_FIELDS 9

static void
record_fields(const SkipRecord *record, StoreArg *fields)
{
	*fields++ = arg_text(record->phase);
	*fields++ = arg_json(record->item);
	*fields++ = arg_json(record->locator);
	*fields++ = arg_text(record->file);
	*fields++ = arg_id(record->line_number);
	*fields++ = arg_text(record->raw_line);
	*fields++ = arg_text(unpack_sql_state(record->error->sqlerrcode));
	*fields++ = arg_text(record->error->message);
	*fields++ = arg_text(record->error->detail);
}

/* One statement for all, with an array for each column. */
void
skips_store(const Partition *partition, int64 job_id, const SkipRecord *records, int count)
{
	ArrayBuildState *columns[RECORD_FIELDS];
	StoreArg	args[RECORD_FIELDS + 3];

	record_fields(&records[0], args);
	for (int f = 0; f < RECORD_FIELDS; f++)
		columns[f] = initArrayResult(args[f].type, CurrentMemoryContext, false);
	for (int i = 0; i < count; i++)
	{
		record_fields(&records[i], args);
		for (int f = 0; f < RECORD_FIELDS; f++)
			accumArrayResult(columns[f], args[f].value, args[f].isnull, args[f].type,
							 CurrentMemoryContext);
	}
	for (int f = 0; f < RECORD_FIELDS; f++)
		args[f] = arg_array(columns[f]);
	args[RECORD_FIELDS] = ARG_INT(job_id);
	args[RECORD_FIELDS + 1] = ARG_INT(partition->step_id);
	args[RECORD_FIELDS + 2] = ARG_INT(partition->number);

	store_run("INSERT INTO stride.skipped_item (phase, item, locator, file, line_number, raw_line,"
			  "  sqlstate, message, detail, job_id, step_execution_id, partition_number, skipped_at) "
			  "SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6),"
			  "  unnest($7), unnest($8), unnest($9), $10, $11, $12, now()",
			  args, lengthof(args));
}

int64
skips_used(int64 step_id)
{
	return row_int(STORE("SELECT skipped_before + (SELECT sum(" COUNTED_SKIPS ")"
						 "  FROM stride.partition_execution WHERE step_execution_id = $1)::bigint AS used "
						 "FROM stride.step_execution WHERE id = $1", ARG_INT(step_id)),
				   0, "used");
}

void
skips_lock(int64 step_id)
{
	STORE("SELECT FROM stride.step_execution WHERE id = $1 FOR NO KEY UPDATE", ARG_INT(step_id));
}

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
