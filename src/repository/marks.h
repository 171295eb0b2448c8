/*
 * marks.h
 *		Where incremental steps stand.
 *
 * A mark belongs to a job, a step's name, and the values of the parameters that
 * the step's reader uses.  It outlives instances and definitions, and goes only
 * with its job.  A reader with a key has read all up to the mark's value, but
 * for its unread ranges; a reader of files has a row for each in stride.loaded_file.
 */
#ifndef STRIDE_REPOSITORY_MARKS_H
#define STRIDE_REPOSITORY_MARKS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* These return the mark's id.  If there is none, the first gives 0 and the second creates it.  "params" is an object of texts. */
extern int64 mark_find(int64 job_id, const char *step_name, Jsonb *params);
extern int64 mark_ensure(int64 job_id, const char *step_name, Jsonb *params);

/* The parameters of each of a step's marks. */
extern List *marks_params(int64 job_id, const char *step_name);

typedef struct Mark
{
	int64		id;
	int64		job_id;
	const char *step_name;
	const char *value;			/* NULL before the first row */
	const char *key_column;		/* NULL until a run or a user has set it */
	TimestampTz checked_at;
	Jsonb	   *evidence;		/* see reader/mark/mark_audit.c; or NULL */
	const char *sealed;			/* see reader/mark/census.c; or NULL */
	int64		late_keys_seen;
} Mark;

/* Creates it if need be.  Until this transaction ends, no other can move it. */
extern Mark *mark_lock(int64 job_id, const char *step_name, Jsonb *params);
extern void mark_save(const Mark *mark);

/* Takes no lock. */
extern char *mark_sealed(int64 mark_id);

/* Deletes its unread ranges and its loaded files. */
extern void mark_forget_progress(int64 mark_id);

/* The key's values are the member "key" of "after" and "through".  A range is known by the second. */
typedef struct UnreadRange
{
	Jsonb	   *after;
	Jsonb	   *through;
	const char *signature;
	bool		is_settled;
} UnreadRange;

/* In the order of their keys. */
extern List *unread_ranges(int64 mark_id);

/* Above all the others, with the rows since the mark was last checked. */
extern void unread_range_add(const Mark *mark, const UnreadRange *range);

/* These return NULL if it has been read, and the second also if it is locked.  The functions after them need the lock. */
extern UnreadRange *unread_range_lock(int64 mark_id, Jsonb *through);
extern UnreadRange *unread_range_lock_if_free(int64 mark_id, Jsonb *through);
extern void unread_range_save(int64 mark_id, const UnreadRange *range);
extern void unread_range_delete(int64 mark_id, const UnreadRange *range);

/* Makes several of it, which end at these ascending keys and at its own end. */
extern void unread_range_cut(int64 mark_id, const UnreadRange *range, List *cuts);

extern void marks_delete_job(int64 job_id);

#endif							/* STRIDE_REPOSITORY_MARKS_H */
