/*
 * materialized.h
 *		The stored results of readers, in blocks of rows.
 */
#ifndef STRIDE_REPOSITORY_MATERIALIZED_H
#define STRIDE_REPOSITORY_MATERIALIZED_H

#include "utils/array.h"

typedef struct ResultBlock
{
	int64		first_row;		/* rows are counted from 0 */
	int64		end_row;		/* the first of the next block */
	int64		window_end;		/* the row after the last pass over the same pages */
	bytea	   *packed;			/* NULL only in a block that 0.1.0 stored */
	ArrayType  *fields;			/* text: all of its first row, then of the second, ... */
} ResultBlock;

extern int64 materialized_next_id(void);
extern void materialized_add_block(int64 result_id, int64 job_id, int64 instance_id,
								   const ResultBlock *block);

/* Returns false if no block holds that row. */
extern bool materialized_find_block(int64 result_id, int64 row, ResultBlock *block);

/* The end of the window that has this row. */
extern int64 materialized_window_end(int64 result_id, int64 row);

/* Deletes the blocks whose last row is in this range. */
extern void materialized_delete_rows(int64 result_id, int64 first_row, int64 end_row);

extern void materialized_delete_instance(int64 instance_id);

#endif							/* STRIDE_REPOSITORY_MATERIALIZED_H */
