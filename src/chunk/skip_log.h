/*
 * skip_log.h
 *		Recording the items that a chunk left out, and naming items in errors.
 */
#ifndef STRIDE_CHUNK_SKIP_LOG_H
#define STRIDE_CHUNK_SKIP_LOG_H

#include "chunk/skipping.h"

/* Stores the verdicts on the settled items, and tells the listeners. */
extern void log_skips(const Skipping *skipping);

/* A line of context for an error. */
extern char *describe_item(Reader *reader, Chunk *chunk, int ordinal);

#endif							/* STRIDE_CHUNK_SKIP_LOG_H */
