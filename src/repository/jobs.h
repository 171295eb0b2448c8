/*
 * jobs.h
 *		The stored jobs and their definitions.
 */
#ifndef STRIDE_REPOSITORY_JOBS_H
#define STRIDE_REPOSITORY_JOBS_H

#include "nodes/pg_list.h"
#include "repository/store.h"

typedef struct Job
{
	int64		id;
	const char *name;
	Oid			owner;
	int64		definition_id;
	int			max_concurrent; /* 0 for no limit */
	Jsonb	   *work;			/* NULL unless it is a one-off job */
	const char *title;			/* shown to its owner in place of the name, or NULL */
	const char *params_of_0_1;	/* its declarations when the extension was updated from that version, or NULL */
	const char *salt;			/* of its instances' keys; NULL if it is from a dump of 0.1.0 */
} Job;

typedef enum JobLock
{
	JOB_UNLOCKED,
	JOB_KEPT,					/* it cannot be dropped */
	JOB_EXCLUSIVE
} JobLock;

/* These return NULL if there is no such job. */
extern Job *job_find(const char *name, JobLock lock);
extern Job *job_find_by_id(int64 id);
extern List *jobs_from_rows(const Rows *rows);

/* Returns false if another session has just created a job of that name. */
extern bool job_insert(const char *name, Oid owner, Jsonb *body, int max_concurrent);
extern void job_replace(const Job *job, Jsonb *body, int max_concurrent);
extern void job_set_owner(Job *job, Oid owner);
extern void job_set_name(Job *job, const char *name);

/* Those of its owner's that have it as a job step. */
extern List *jobs_that_run(const Job *job);

/* Until this transaction ends, no other can make one of a role's jobs run another. */
extern void jobs_lock_nesting(Oid owner);

extern Jsonb *job_definition_body(int64 definition_id);

/* A dropped role's OID could be another role's after a dump and restore.  Returns those OIDs. */
extern List *jobs_forget_dropped_owners(void);

#endif							/* STRIDE_REPOSITORY_JOBS_H */
