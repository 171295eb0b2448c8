/*
 * run.h
 *		What a worker knows of the job, step and partition that it is running.
 */
#ifndef STRIDE_STEP_RUN_H
#define STRIDE_STEP_RUN_H

#include "base/errors.h"
#include "base/json.h"
#include "base/status.h"
#include "definition/definition.h"
#include "reader/reader.h"
#include "repository/executions.h"
#include "repository/partitions.h"
#include "shmem/shared.h"
#include "step/meter.h"

typedef struct JobRun
{
	Execution  *execution;
	JobDefinition *definition;
	Bindings   *params;
	Jsonb	   *settings;		/* of the session that launched the instance */
	TimestampTz launched_at;
	struct StepRun *job_step;	/* that this worker came through, or NULL */
	FlowHistory history;		/* of the flow whose step is about to begin */
} JobRun;

typedef struct StepType StepType;

typedef struct StepRun
{
	JobRun	   *job;
	struct StepRun *outer;		/* the split or job step that this worker came through, or NULL */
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
	Footprint  *footprint;
	int			noted_footprint;	/* its size when the step's unlogged and foreign tables were noted */
	TransactionId noted_by;
	Meter		meter;
	Tries		tries;			/* since it last got further */

	struct Listeners *listeners;
	struct Pacer *pacer;
	bool		has_external_effects;
	bool		writes_elsewhere;	/* on other servers, whatever external_effects says */
	bool		locks_elsewhere;	/* its reader locks rows on other servers */
	bool		has_locked_elsewhere;	/* any of its SQL has, in this process */
	bool		has_seen_stop;	/* stride.stop_requested() has returned true */
	int			workers;		/* that it has recruited for; 0 before it has */
	bool		is_shared;		/* other workers may be on it too */
	int64		skips_left;		/* while it is not shared; see step_skips_left() */
	bool		needs_one_worker;	/* several would change its result */
	bool		can_divide;		/* its rows may be cut into ranges */
	bool		can_hand_back;	/* another worker could go on with the partition */

	/* Parking. */
	bool		can_park;		/* a new process that ran the partition from its stored state would do the same */
	FlowHistory history;
	bool		reader_needs_process;	/* but it may fail to find that state again */
	bool		was_parked;		/* in this partition */
	const ParkedStep *parked_within;	/* the steps within it that it is to go back into, or NULL */
	uint32		settings_hash;	/* before any of its SQL has run */
	bool		has_checked_session;
	bool		has_session_state;
} StepRun;

/* The innermost of each in this process, or NULL.  Only run_within() sets them. */
extern JobRun *running_job;
extern StepRun *running_step;

/* Runs an action as part of a job and a step, which may be NULL, and leaves them however it ends. */
extern void run_within(JobRun *job, StepRun *step, Action action, void *arg);

/* Have we been told to stop, or run out of time? */
extern bool stop_is_due(const JobRun *job);

/* The same, for the job's own SQL, which may then leave its work unfinished. */
extern bool note_stop_seen(void);

/* Should this worker leave its partition to another now? */
extern bool step_is_asked_to_leave(const StepRun *step);

extern void reload_settings_if_asked(void);

/*
 * Sleeping, outside a transaction; meanwhile the worker's slot may be lent.
 * After step_idle() it may look whether the wait is over, but may not work
 * until step_end_idle() has a slot for it.  step_sleep() is the two together.
 * They return false if the job is to stop.
 */
extern bool step_idle(StepRun *step, int64 milliseconds, const char *waiting_for);
extern bool step_end_idle(StepRun *step);
extern bool step_sleep(StepRun *step, int64 milliseconds, const char *waiting_for);

/* One try of step_end_idle(): if the slot is still lent, waits a little and returns true. */
extern bool step_lacks_slot(StepRun *step);

/*
 * parking.c.  Lets the slot be lent; and then, whenever the launcher may have
 * asked for it, exits and leaves the work to a later process.
 */
extern void step_begin_idle(StepRun *step);
extern void step_park_if_asked(StepRun *step);

/* Until the running transaction ends, the launcher may have it rolled back while it is blocked, to park the job. */
extern void step_offer_rollback(const StepRun *step);

/* Why the launcher has stopped this worker's job, or NULL if it has not. */
extern ErrorData *eviction_error(void);

/* After session_prepare(). */
extern void step_note_settings(StepRun *step);

/* For a new process: the steps that its slot was parked in, or NULL. */
extern const ParkedStep *take_parked_steps(void);

/* Is this process not yet back in the innermost of those? */
extern bool is_returning_to_step;

extern ItemEnvironment step_environment(const StepRun *step);

static inline bool
step_is_transactional(const StepDefinition *definition)
{
	return json_bool(definition->options, "transactional", true);
}

/* Has the user said that it has external effects?  StepRun.has_external_effects also covers those that we find. */
static inline bool
step_declares_effects(const StepDefinition *definition)
{
	return json_bool(definition->options, "external_effects", false);
}

static inline bool
step_holds_remote_locks(const StepRun *step)
{
	return step->writes_elsewhere || step->locks_elsewhere || step->has_locked_elsewhere;
}

static inline bool
step_is_replay(const StepRun *step)
{
	return step->job->execution->replay_of != 0;
}

#endif							/* STRIDE_STEP_RUN_H */
