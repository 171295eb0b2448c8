/*
 * skips.c
 *		The stored records of skipped items.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/lsyscache.h"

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
		args[f] = (StoreArg) {
			get_array_type(columns[f]->element_type), makeArrayResult(columns[f], CurrentMemoryContext)
		};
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
