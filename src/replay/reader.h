/*
 * reader.h
 *		Reads the items that a step has skipped, in the place of its own reader.
 */
#ifndef STRIDE_REPLAY_READER_H
#define STRIDE_REPLAY_READER_H

#include "reader/reader.h"

/* Its bounds are those of replay_partitions(). */
extern Reader *replay_reader_create(Reader *source, int64 execution_id);

/*
 * Records what became of the skips behind the first "count" items of the chunk
 * just read.  "verdicts" is by ordinal, or NULL if no item has failed.
 */
extern void replay_reader_record(Reader *base, Chunk *chunk, int count, Rejection **verdicts);

#endif							/* STRIDE_REPLAY_READER_H */
