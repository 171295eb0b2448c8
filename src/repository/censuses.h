/*
 * censuses.h
 *		The record of which rows the table of an incremental reader has had.
 *
 * The marks of a step share one census for each key; see reader/mark/census.c.
 */
#ifndef STRIDE_REPOSITORY_CENSUSES_H
#define STRIDE_REPOSITORY_CENSUSES_H

#include "nodes/pg_list.h"
#include "storage/block.h"
#include "utils/jsonb.h"

typedef struct Census
{
	int64		id;
	int64		job_id;
	const char *sealed;			/* the highest that any of its marks has been; or NULL */
	int64		entries;
	int64		live_entries;	/* as many as the last pass over the whole table left */
	Jsonb	   *state;			/* NULL before the first pass */
} Census;

/* The functions below need this lock, which lasts for the transaction.  Take it before that of a mark. */
extern void censuses_lock(int64 job_id, const char *step_name);

/* Creates it if need be. */
extern Census *census_load(int64 job_id, const char *step_name, const char *key_column);
extern void census_save(const Census *census, Oid source);

/* With a step's name, deletes those that no mark of the step needs.  With NULL, deletes all of the job's. */
extern void censuses_delete(int64 job_id, const char *step_name);

/* Entries are in the order of these numbers. */
typedef struct CensusPosition
{
	int64		place;
	int64		hash;
	int64		partition;
} CensusPosition;

#define FIRST_CENSUS_POSITION ((CensusPosition) {PG_INT64_MIN, 0, 0})
#define LAST_CENSUS_POSITION ((CensusPosition) {PG_INT64_MAX, PG_INT64_MAX, 0})

/* A block is stored under the position of its first entry.  Returns the last that begins at or before "position", or NULL. */
extern bytea *census_block_at(const Census *census, CensusPosition position);

/* Where the first block after it begins; or else LAST_CENSUS_POSITION. */
extern CensusPosition census_block_after(const Census *census, CensusPosition position);

extern void census_block_add(const Census *census, CensusPosition first, bytea *entries);
extern void census_block_delete(const Census *census, CensusPosition first);

/* Pages that have rows for a later pass to record.  None of those has a key below "lowest". */
typedef struct UnsealedPages
{
	Oid			heap;
	const char *lowest;
	int			count;
	BlockNumber pages[128];
} UnsealedPages;

extern void unsealed_pages_add(const Census *census, const UnsealedPages *unsealed);

/* Deletes and returns those whose lowest key is due; or all, if "is_due" is NULL. */
extern List *unsealed_pages_take(const Census *census, bool (*is_due) (const char *key, const void *arg), const void *arg);

/* Late keys are those of rows that were first seen behind "sealed".  They are stored in batches of texts, with rising ids. */
extern void late_keys_add(const Census *census, List *keys);

/* Returns the batch after "*id", and sets that; or NIL. */
extern List *late_keys_next(const Census *census, int64 *id);

/* Deletes the batches that all of the step's marks have been checked against. */
extern void late_keys_trim(const Census *census);

#endif							/* STRIDE_REPOSITORY_CENSUSES_H */
