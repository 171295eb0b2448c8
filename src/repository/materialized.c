/*
 * materialized.c
 *		The stored results of readers, in blocks of rows.
 */
#include "postgres.h"

#include "repository/materialized.h"
#include "repository/store.h"

int64
materialized_next_id(void)
{
	return row_int(store_run("SELECT nextval('stride.materialized_result_id') AS id", NULL, 0), 0, "id");
}

void
materialized_add_block(int64 result_id, int64 job_id, int64 instance_id, const ResultBlock *block)
{
	StoreArg	fields = {TEXTARRAYOID, PointerGetDatum(block->fields), false};
	StoreArg	packed = {BYTEAOID, PointerGetDatum(block->packed), false};

	STORE("INSERT INTO stride.materialized_block"
		  "  (result_id, first_row, end_row, job_id, instance_id, fields, window_end, packed) "
		  "VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
		  ARG_INT(result_id), ARG_INT(block->first_row), ARG_INT(block->end_row), ARG_INT(job_id),
		  ARG_INT(instance_id), fields, ARG_INT(block->window_end), packed);
}

bool
materialized_find_block(int64 result_id, int64 row, ResultBlock *block)
{
	Rows	   *rows = STORE_PEEK("SELECT first_row, end_row, window_end, packed, fields FROM stride.materialized_block "
								  "WHERE result_id = $1 AND end_row > $2 ORDER BY end_row LIMIT 1",
								  ARG_INT(result_id), ARG_INT(row));

	if (rows->count == 0 || row_int(rows, 0, "first_row") > row)
		return false;
	*block = (ResultBlock) {
		row_int(rows, 0, "first_row"), row_int(rows, 0, "end_row"), row_int(rows, 0, "window_end"),
		row_datum(rows, 0, "packed") ? DatumGetByteaP(row_datum(rows, 0, "packed")) : NULL,
		DatumGetArrayTypeP(row_datum(rows, 0, "fields"))
	};
	return true;
}

int64
materialized_window_end(int64 result_id, int64 row)
{
	return row_int(STORE("SELECT window_end FROM stride.materialized_block "
						 "WHERE result_id = $1 AND end_row > $2 ORDER BY end_row LIMIT 1",
						 ARG_INT(result_id), ARG_INT(row)),
				   0, "window_end");
}

void
materialized_delete_rows(int64 result_id, int64 first_row, int64 end_row)
{
	STORE("DELETE FROM stride.materialized_block WHERE result_id = $1 AND end_row > $2 AND end_row <= $3",
		  ARG_INT(result_id), ARG_INT(first_row), ARG_INT(end_row));
}

void
materialized_delete_instance(int64 instance_id)
{
	STORE("DELETE FROM stride.materialized_block WHERE instance_id = $1", ARG_INT(instance_id));
}
