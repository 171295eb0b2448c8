/*
 * instances.h
 *		The stored instances of jobs.
 */
#ifndef STRIDE_REPOSITORY_INSTANCES_H
#define STRIDE_REPOSITORY_INSTANCES_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "base/status.h"

typedef struct Instance
{
	int64		id;
	int64		job_id;
	pg_uuid_t	key;
	int			run;
	pg_uuid_t	series;			/* as in Arguments */
	int			series_run;
	Jsonb	   *params;			/* the identifying ones */
	Jsonb	   *defaults;
	Jsonb	   *settings;		/* when read, these include the next */
	Jsonb	   *caller_settings;	/* of a one-off job, or NULL */
	int64		last_execution_id;
	TimestampTz created_at;

	/* Of the last execution. */
	Status		status;
	const char *held;
} Instance;

/* These return NULL if there is no such instance. */
extern Instance *instance_find(int64 id);
extern Instance *instance_lock(int64 id);
extern Instance *instance_find_newest(int64 job_id, const pg_uuid_t *key);
extern Instance *instance_find_newest_in_series(int64 job_id, const pg_uuid_t *series);

/* Those of a job that have failed or stopped. */
extern List *instances_unfinished(int64 job_id);

/* Sets its id; returns false if another session has just created it. */
extern bool instance_insert(Instance *instance);

/* Stores its defaults and last execution. */
extern void instance_update(const Instance *instance);

#endif							/* STRIDE_REPOSITORY_INSTANCES_H */
