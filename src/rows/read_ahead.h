/*
 * read_ahead.h
 *		Serving several small chunks from one index scan.
 */
#ifndef STRIDE_ROWS_READ_AHEAD_H
#define STRIDE_ROWS_READ_AHEAD_H

#include "datatype/timestamp.h"

#include "chunk/buffer.h"
#include "rows/held_result.h"

/* How many chunks one scan reads for. */
#define READ_AHEAD_CHUNKS 16

typedef struct ReadAhead
{
	HeldResult *rows;			/* those that follow the reader's position */
	TimestampTz filled_at;
	TimestampTz asked_at;
	Size		last_bytes;		/* of the chunk before */
} ReadAhead;

/* NULL unless reading a row early can have no effect, and raise no error. */
extern ReadAhead *read_ahead_create(const Query *query, const Plan *walk);

/* Call once for each chunk.  It forgets rows that are stale, or will not be used. */
extern bool read_ahead_pays(ReadAhead *ahead, const Chunk *chunk);

#endif							/* STRIDE_ROWS_READ_AHEAD_H */
