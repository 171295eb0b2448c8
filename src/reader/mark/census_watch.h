/*
 * census_watch.h
 *		Making sure that a census has no row that a chunk failed to find.
 */
#ifndef STRIDE_READER_MARK_CENSUS_WATCH_H
#define STRIDE_READER_MARK_CENSUS_WATCH_H

#include "reader/mark/rising_key.h"
#include "reader/reader.h"

/*
 * A watch says since when changes are yet to be looked at.  This begins one, for
 * the chunks of later transactions.  It is NULL while there is no census.
 */
extern Jsonb *census_watch_begin(const RisingKey *key, const ItemEnvironment *environment);

/* The same, after bringing the census up to date. */
extern Jsonb *census_watch_renew(const RisingKey *key, const ItemEnvironment *environment);

typedef struct ChunkRead
{
	int64		mark_id;
	const char *after;			/* NULL from the first row */
	const char *through;		/* up to which it may have fetched rows, for itself or for later chunks */
	const char *last;			/* that the chunks of this watch will read */
	List	   *members;		/* from table_members(), before the read */
	CommandId	command;		/* the first after it */
} ChunkRead;

/* Before a chunk commits, with its first snapshot active.  Returns the watch for the chunks after it. */
extern Jsonb *census_watch_chunk(const RisingKey *key, const ItemEnvironment *environment, Jsonb *watch, const ChunkRead *read);

#endif							/* STRIDE_READER_MARK_CENSUS_WATCH_H */
