/*
 * censuses.h
 *		The record of which rows the table of an incremental reader has had.
 *
 * The marks of a step share one census for each key; see reader/mark/census.c.
 */
#ifndef STRIDE_REPOSITORY_CENSUSES_H
#define STRIDE_REPOSITORY_CENSUSES_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "storage/block.h"
#include "utils/jsonb.h"

typedef struct Census
{
	int64		id;
	int64		job_id;
	const char *sealed;			/* the highest that any of its marks has been; or NULL */
	Jsonb	   *state;			/* NULL before the first pass */
} Census;

/* Changes need this lock, which lasts for the transaction.  Take it before that of a mark. */
extern void censuses_lock(int64 job_id, const char *step_name);

/* The first returns NULL if there is none, and the second creates it. */
extern Census *census_find(int64 job_id, const char *step_name, const char *key_column);
extern Census *census_load(int64 job_id, const char *step_name, const char *key_column);
extern void census_save(const Census *census, Oid source);

/* With a step's name, deletes those that no mark of the step needs.  With NULL, deletes all of the job's. */
extern void censuses_delete(int64 job_id, const char *step_name);

/* The packed entries of some pages of one heap. */
typedef struct CensusBlock
{
	BlockNumber first_page;
	BlockNumber end;			/* where the next block begins, or InvalidBlockNumber */
	bytea	   *entries;
} CensusBlock;

/* The last that begins at or before the page.  If there is none, its entries are NULL. */
extern CensusBlock census_block_at(const Census *census, Oid heap, BlockNumber page);

extern void census_block_add(const Census *census, Oid heap, BlockNumber first_page, const StringInfoData *entries);
extern void census_block_delete(const Census *census, Oid heap, BlockNumber first_page);
extern void census_blocks_delete(const Census *census, Oid heap);

/*
 * Late keys are those of rows that were first seen behind "sealed".  They are stored
 * in batches of texts, with rising ids, for one mark or with 0 for all.
 */
extern void late_keys_add(const Census *census, int64 mark_id, List *keys);

/* Returns the mark's next batch after "*id", or NIL.  Moves "*id" past those that it has looked at. */
extern List *late_keys_next(const Census *census, int64 mark_id, int64 *id);

/* Deletes the batches that all of the step's marks have been checked against. */
extern void late_keys_trim(const Census *census);

#endif							/* STRIDE_REPOSITORY_CENSUSES_H */
