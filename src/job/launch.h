/*
 * launch.h
 *		Creating executions: which instance, and whether it may run.
 */
#ifndef STRIDE_JOB_LAUNCH_H
#define STRIDE_JOB_LAUNCH_H

#include "repository/executions.h"
#include "repository/instances.h"
#include "repository/jobs.h"
#include "shmem/shared.h"

typedef enum LaunchMode
{
	LAUNCH_START,				/* start_job */
	LAUNCH_NEXT,				/* start_next */
	LAUNCH_AGAIN,				/* start_next with again => true */
	LAUNCH_MISSING				/* catch_up */
} LaunchMode;

typedef struct LaunchOptions
{
	LaunchMode	mode;
	int64		parent_id;		/* the execution of a job step, or 0 */
	TimestampTz stop_at;		/* 0 for never */
	Jsonb	   *caller_settings;	/* for a new instance of a one-off job */
} LaunchOptions;

/* The member "stop_at" of a call's arguments, as LaunchOptions has it. */
extern TimestampTz stop_at_option(Jsonb *arguments);

/*
 * These return an execution's id.  A new one gets a worker when the caller
 * commits, unless it has a parent, whose own worker runs it.
 */
extern int64 job_launch(const Job *job, Jsonb *params, const LaunchOptions *options);

/* Restarts a locked instance, even a held one, with its last parameters. */
extern int64 instance_restart(const Job *job, Instance *instance, const LaunchOptions *options);

/* A replay of a locked instance, with its last parameters. */
extern int64 instance_replay(const Job *job, const Instance *instance, int64 replay_of, TimestampTz stop_at);

/* Stores an execution, and asks for its worker. */
extern int64 execution_submit(const Job *job, Execution *execution);
extern Request launch_request(const Job *job, const Execution *execution);

extern void check_owner_can_connect(const Job *job);

/* Raises the error that says why an instance that is not failed or stopped cannot start. */
extern void refuse_unless_unfinished(const Job *job, const Instance *instance);
extern void refuse_if_held(const Job *job, const Instance *instance);
extern void refuse_during_replay(const Job *job, const Instance *instance);

#endif							/* STRIDE_JOB_LAUNCH_H */
