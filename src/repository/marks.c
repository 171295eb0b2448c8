/*
 * marks.c
 *		Where incremental steps stand.
 */
#include "postgres.h"

#include "repository/marks.h"
#include "repository/store.h"

#define PARAMS_KEY "encode(substr(sha256(convert_to($3::text, 'UTF8')), 1, 16), 'hex')::uuid"

int64
mark_ensure(int64 job_id, const char *step_name, Jsonb *params)
{
	StoreArg	args[] = {ARG_INT(job_id), arg_text(step_name), arg_json(params)};

	for (;;)
	{
		Rows	   *found = store_run("SELECT id FROM stride.mark "
									  "WHERE job_id = $1 AND step_name = $2 AND key = " PARAMS_KEY,
									  args, lengthof(args));

		if (found->count > 0)
			return row_int(found, 0, "id");
		store_run("INSERT INTO stride.mark (job_id, step_name, key, params) "
				  "VALUES ($1, $2, " PARAMS_KEY ", $3) ON CONFLICT DO NOTHING", args, lengthof(args));
	}
}

void
marks_delete_job(int64 job_id)
{
	STORE("WITH marks AS (DELETE FROM stride.mark WHERE job_id = $1 RETURNING id) "
		  "DELETE FROM stride.loaded_file WHERE mark_id = ANY (ARRAY(TABLE marks))", ARG_INT(job_id));
}
