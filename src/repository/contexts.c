/*
 * contexts.c
 *		The stored contexts of jobs, steps and partitions.
 */
#include "postgres.h"

#include "compat.h"
#include "pg_stride.h"
#include "repository/contexts.h"
#include "repository/store.h"

#define ROW_BY_ID		" WHERE id = $1"
#define PARTITION_ROW	" WHERE step_execution_id = $1 AND number = $2"

#define GET(table, row) "SELECT context -> $3 AS value FROM stride." table row

/* The last concatenation has the size measured uncompressed. */
#define SET(table, row) \
	"UPDATE stride." table " SET context = CASE WHEN $4 IS NULL THEN context - $3" \
	"  ELSE context || jsonb_build_object($3, $4) END" row " RETURNING pg_column_size(context || '{}') AS bytes"

Jsonb *
context_get(ContextRef context, const char *key)
{
	static const char *const queries[] = {
		[CONTEXT_JOB] = GET("job_instance", ROW_BY_ID),
		[CONTEXT_STEP] = GET("step_execution", ROW_BY_ID),
		[CONTEXT_PARTITION] = GET("partition_execution", PARTITION_ROW),
	};

	return row_json(STORE(queries[context.scope], ARG_INT(context.id), ARG_INT(context.partition),
						  arg_text(key)),
					0, "value");
}

void
context_set(ContextRef context, const char *key, Jsonb *value)
{
	static const char *const updates[] = {
		[CONTEXT_JOB] = SET("job_instance", ROW_BY_ID),
		[CONTEXT_STEP] = SET("step_execution", ROW_BY_ID),
		[CONTEXT_PARTITION] = SET("partition_execution", PARTITION_ROW),
	};

	if ((value != NULL && VARSIZE(value) > MAX_CONTEXT_BYTES) ||
		row_int(STORE(updates[context.scope], ARG_INT(context.id), ARG_INT(context.partition),
					  arg_text(key), arg_json(value)),
				0, "bytes") > MAX_CONTEXT_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("context can have at most %d kB", MAX_CONTEXT_BYTES / 1024),
				 errhint("Keep larger state in a table of your own.")));
}
