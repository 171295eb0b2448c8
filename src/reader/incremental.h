/*
 * incremental.h
 *		Reading each row of a query once, over all the runs of a step.
 */
#ifndef STRIDE_READER_INCREMENTAL_H
#define STRIDE_READER_INCREMENTAL_H

#include "reader/mark/rising_key.h"
#include "reader/reader.h"

/* NULL unless a paging reader's definition says "incremental".  "keyed" may be NULL. */
extern RisingKey *incremental_key(KeyedQuery *keyed, Jsonb *definition);

/* "source" goes through the query by ranges of that key. */
extern Reader *incremental_create(Reader *source, const RisingKey *key, const ItemEnvironment *environment);

/* For stride.param(): fails if an incremental reader's query is calling it, and has no mark for each value. */
extern void incremental_check_param(const char *name);

#endif							/* STRIDE_READER_INCREMENTAL_H */
