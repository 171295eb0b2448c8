/*
 * work.h
 *		What a one-off job does, in a form that can be stored and compared.
 */
#ifndef STRIDE_JOB_WORK_H
#define STRIDE_JOB_WORK_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct Work
{
	/* Digests.  Two calls ask for the same work if either is equal; each may be NULL. */
	const char *meaning;		/* of the call with its names resolved */
	const char *spelling;		/* of its text */

	List	   *writes;			/* a jsonb object for each */
	List	   *sources;		/* the same, for the tables or files that the rows come from */
} Work;

extern char *work_digest(const char *text);
extern void work_add_write(Work *work, CmdType action, Oid table, List *column_names);
extern void work_add_source(Work *work, const char *name);
extern void work_add_source_table(Work *work, Oid table);

extern Jsonb *work_to_json(const Work *work);
extern Work *work_from_json(Jsonb *json);

extern bool work_is_same(const Work *a, const Work *b);
extern bool work_shares_target(const Work *a, const Work *b);

/* The name of a table in which "later" may do again what "earlier" has done, or NULL. */
extern char *work_repeats(const Work *later, const Work *earlier);

#endif							/* STRIDE_JOB_WORK_H */
