/*
 * row_block.h
 *		Rows as they are stored: some columns packed, and the others as text.
 */
#ifndef STRIDE_ROWS_ROW_BLOCK_H
#define STRIDE_ROWS_ROW_BLOCK_H

#include "chunk/buffer.h"
#include "repository/materialized.h"

typedef struct BlockFormat BlockFormat;

/* For rows to be stored with these columns.  It refuses types that cannot be. */
extern BlockFormat *block_format_create(TupleDesc columns);

/* To read rows that were stored with other types, or with no column packed. */
extern BlockFormat *block_format_for_reading(TupleDesc stored, bool is_packed, TupleDesc columns);

/* Sets the block's data.  "order" has the indexes of the items to take, or is NULL for the first ones. */
extern void block_encode(const BlockFormat *format, const ChunkItem *items, const int *order, ResultBlock *block);

/* A block that is ready to be read. */
typedef struct OpenBlock
{
	ResultBlock stored;
	Datum	   *fields;
	bool	   *field_is_null;
} OpenBlock;

extern OpenBlock block_open(const ResultBlock *stored);

/* Of a row in the block, or the one after it, since no tie crosses blocks. */
extern bool block_row_is_tied(const BlockFormat *format, const OpenBlock *block, int64 row);

/* Adds a row to the chunk, whose memory context must be current. */
extern void block_decode_row(const BlockFormat *format, const OpenBlock *block, int64 row, Chunk *chunk);

#endif							/* STRIDE_ROWS_ROW_BLOCK_H */
