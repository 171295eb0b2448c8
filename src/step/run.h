/*
 * run.h
 *		What a worker knows of the job, step and partition that it is running.
 */
#ifndef STRIDE_STEP_RUN_H
#define STRIDE_STEP_RUN_H

#include "base/status.h"
#include "definition/definition.h"
#include "reader/reader.h"
#include "repository/executions.h"
#include "repository/partitions.h"

typedef struct JobRun
{
	Execution  *execution;
	JobDefinition *definition;
	Bindings   *params;
	Jsonb	   *settings;		/* of the session that launched the instance */
	TimestampTz launched_at;
} JobRun;

typedef struct StepRun StepRun;
typedef struct StepCheck StepCheck;

typedef struct StepType
{
	const char *kind;

	/* Refuses, at definition, what can be seen to be wrong. */
	void		(*check) (StepCheck *check);

	/*
	 * Runs once for a step's work, in a transaction, and returns the
	 * Partitions to store.  Without it, a step has one empty partition.
	 */
	List	   *(*plan) (StepRun *step);

	/*
	 * Runs step->partition.  It is called outside a transaction, and raises an
	 * error to fail.  Returns STRIDE_STOPPED, or STRIDE_COMPLETED once
	 * step_save_progress() has recorded that with the last of the work.
	 */
	Status		(*run) (StepRun *step);

	/* May it do what a rollback or a crash does not undo?  NULL means no. */
	bool		(*has_external_effects) (const StepDefinition *definition);

	/* Its partitions keep their own progress, so each attempt plans anew. */
	bool		always_plans;
} StepType;

struct StepRun
{
	JobRun	   *job;
	const StepDefinition *definition;
	const StepType *type;
	int64		id;
	int64		first_id;		/* of the first attempt at the same work */
	double		total;			/* set by plan(): estimated items, or negative */
	MemoryContext context;		/* lasts while this worker is in the step */
	void	   *state;			/* for its type, in that context */

	Partition  *partition;		/* NULL before and after the partitions */
	Bindings   *params;			/* the job's, and the partition's values */
	Bindings   *own_params;		/* only the job's */
	Counters	added;			/* by the current transaction */

	struct Listeners *listeners;
	struct Pacer *pacer;
	bool		has_external_effects;
	bool		writes_elsewhere;	/* on other servers, whatever external_effects says */
	bool		has_seen_stop;	/* stride.stop_requested() has returned true */
	bool		is_shared;		/* other workers may be on it too */
};

/* The innermost of each in this process, or NULL. */
extern JobRun *running_job;
extern StepRun *running_step;

/* Have we been told to stop, or run out of time? */
extern bool stop_is_due(const JobRun *job);

/* The same, for the job's own SQL, which may then leave its work unfinished. */
extern bool note_stop_seen(void);

/* Sleeps, outside a transaction.  Returns false if a stop cut that short. */
extern bool step_sleep(StepRun *step, int64 milliseconds, const char *waiting_for);

/* Of one transaction; 0 for none. */
extern int64 step_timeout_ms(const StepRun *step);

/* A transaction block with the step's isolation level and timeout, and a snapshot. */
extern void step_transaction_begin(StepRun *step, bool needs_repeatable_read);

/* Saves "added" and a checkpoint, which may be NULL to keep the last. */
extern void step_save_progress(StepRun *step, Jsonb *checkpoint, bool completes);
extern void step_transaction_commit(StepRun *step);

/* Makes durable all that has been committed, whatever the step's setting. */
extern void step_transaction_commit_durably(StepRun *step);

/* For work that has committed by itself.  The exit code may be NULL. */
extern void step_complete_partition(StepRun *step, const char *exit_code);

extern ItemEnvironment step_environment(const StepRun *step);

static inline bool
step_is_replay(const StepRun *step)
{
	return step->job->execution->replay_of != 0;
}

#endif							/* STRIDE_STEP_RUN_H */
