/*
 * definition.h
 *		A job's definition, as plain structs.
 */
#ifndef STRIDE_DEFINITION_DEFINITION_H
#define STRIDE_DEFINITION_DEFINITION_H

#include "nodes/parsenodes.h"
#include "utils/jsonb.h"

#include "compat.h"

#define ISOLATION_UNSET (-1)
#define LIMIT_UNSET		(-1)

typedef enum Event
{
	EVENT_BEFORE_JOB,
	EVENT_AFTER_JOB,
	EVENT_ON_ABANDON,
	EVENT_BEFORE_STEP,
	EVENT_AFTER_STEP,
	EVENT_ON_COMPLETION,
	EVENT_BEFORE_CHUNK,
	EVENT_AFTER_CHUNK,
	EVENT_ON_SKIP,
	EVENT_ON_RETRY,
	EVENT_ON_ERROR
} Event;

#define EVENT_COUNT (EVENT_ON_ERROR + 1)

extern const char *const event_names[EVENT_COUNT];

/* The sets are as in error_set.h. */
typedef struct FaultPolicy
{
	int64		skip_limit;
	List	   *skip;
	List	   *no_rollback;
	int			retry_limit;	/* or LIMIT_UNSET */
	List	   *retry;
	int64		backoff_ms;
} FaultPolicy;

/* What stride.tune() can change.  Zero turns each off. */
typedef struct Pacing
{
	int			chunk_size;		/* off means adaptive */
	double		max_rows_per_second;
	int64		max_replica_lag_ms;
	const char *pause_while;
	double		max_wal_rate;	/* bytes a second */
	int			workers;		/* off means as defined */
} Pacing;

typedef enum TransitionKind
{
	TRANSITION_NEXT,
	TRANSITION_END,
	TRANSITION_FAIL,
	TRANSITION_STOP
} TransitionKind;

typedef struct StepDefinition StepDefinition;

typedef struct Transition
{
	const char *pattern;
	TransitionKind kind;
	StepDefinition *target;		/* next, or restart_at; NULL if neither */
	const char *exit_code;		/* of the job that it ends, or NULL */
} Transition;

struct StepDefinition
{
	const char *name;
	const char *kind;			/* the name of its constructor */
	Jsonb	   *options;		/* all the constructor's arguments */

	bool		allow_start_if_complete;
	int			start_limit;	/* 0 for none */
	int			isolation;		/* or ISOLATION_UNSET */
	int64		timeout_ms;		/* or LIMIT_UNSET */
	int64		lock_timeout_ms;	/* or LIMIT_UNSET */
	Jsonb	   *settings;
	List	   *listeners[EVENT_COUNT]; /* SQL texts: the job's, then the step's */

	FaultPolicy faults;
	Pacing		pacing;
	int			workers;
	const char *partitioner;

	List	   *flows;			/* of a split: a List of steps for each branch */
	List	   *transitions;
	StepDefinition *following;	/* the next in its flow, or NULL */
};

typedef struct Parameter
{
	const char *name;
	TypeName   *type;
	Node	   *default_value;	/* a raw expression, or NULL */
	bool		is_identifying;
} Parameter;

typedef struct JobDefinition
{
	const char *name;
	const char *search_path;
	List	   *parameters;
	const char *parameter_source;	/* the text that their locations refer to */
	const char *validator;
	bool		restartable;
	int			max_concurrent; /* 0 for no limit */
	int64		max_runtime_ms; /* 0 for no limit */
	List	   *listeners[EVENT_COUNT];
	List	   *flow;			/* its steps in order */
	List	   *steps;			/* those, and all within splits */
} JobDefinition;

extern StepDefinition *definition_find_step(const JobDefinition *job, const char *name);

/* For an error found when the job is defined. */
pg_noreturn extern void rethrow_naming_step(ErrorData *error, const StepDefinition *step);

/* A line of context for errors. */
extern char *describe_step(const JobDefinition *job, const StepDefinition *step);

#endif							/* STRIDE_DEFINITION_DEFINITION_H */
