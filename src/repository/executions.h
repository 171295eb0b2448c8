/*
 * executions.h
 *		The stored executions of jobs.
 */
#ifndef STRIDE_REPOSITORY_EXECUTIONS_H
#define STRIDE_REPOSITORY_EXECUTIONS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "base/status.h"

#define HELD_BY_OPERATOR "stopped by an operator"

/* Absent ids are 0. */
typedef struct Execution
{
	int64		id;
	int64		job_id;
	int64		instance_id;
	int64		definition_id;
	Status		status;
	const char *exit_code;
	Jsonb	   *params;
	Jsonb	   *tuning;
	const char *held;
	ErrorData  *error;
	const char *origin;
	const char *launched_by;
	int64		parent_id;
	int64		replay_of;
	int64		resumed_by;
	int			stalls;
	TimestampTz created_at;
	TimestampTz started_at;		/* 0 if it has not */
	TimestampTz deadline;		/* 0 for none */
	Jsonb	   *catch_up;		/* the plan of job/catch_up.c, or NULL */
	int64		followed_by;
} Execution;

/* The execution that resumed it after a crash, or that catch_up launched after it; or 0. */
static inline int64
execution_successor(const Execution *execution)
{
	return execution->resumed_by != 0 ? execution->resumed_by : execution->followed_by;
}

extern int64 execution_next_id(void);

/* Stores it as STARTING, from this origin. */
extern void execution_insert(const Execution *execution);

/* These return NULL if there is no such execution. */
extern Execution *execution_find(int64 id);
extern Execution *execution_lock(int64 id);
extern Execution *execution_lock_unless_busy(int64 id);
extern Execution *execution_find_latest(int64 job_id, bool with_replays);

/* Also NULL unless it was STARTING, from this origin, and of a job that the role owns. */
extern Execution *execution_claim(int64 id, Oid role);

/* Those that have not ended, in order; job_id may be 0 for all. */
extern List *executions_running(int64 job_id);

/* Does one go on from the other by automatic resumes alone? */
extern bool execution_resumes(int64 id, int64 earlier_id);

extern void execution_set_deadline(Execution *execution, TimestampTz deadline);
extern void execution_request_stop(int64 id);

/* If several roles ask for a stop, the first is kept. */
extern void execution_set_stopped_by(int64 id, const char *role);

/* Also holds the executions whose job steps it runs in.  One that then completes is no longer held. */
extern void execution_hold(int64 id, const char *reason);
extern void execution_set_exit_code(int64 id, const char *exit_code);
extern void execution_tune(int64 id, Jsonb *tuning);
extern void execution_set_catch_up(int64 id, Jsonb *plan, int64 followed_by);
extern void execution_abandon(int64 id);
extern void execution_set_resumed_by(int64 id, int64 resumed_by);

/* Records the end, and sends the notification. */
extern void execution_end(int64 id, const Outcome *outcome, const char *held);

#endif							/* STRIDE_REPOSITORY_EXECUTIONS_H */
