/*
 * steps.h
 *		The stored attempts at steps.
 */
#ifndef STRIDE_REPOSITORY_STEPS_H
#define STRIDE_REPOSITORY_STEPS_H

#include "repository/executions.h"

typedef struct StepAttempt
{
	int64		id;
	int64		first_id;		/* of the first attempt at the same work */
	int64		visit;			/* of the first attempt in the same round */
	int64		job_execution_id;
	const char *name;
	const char *kind;
	Status		status;
	const char *exit_code;
	ErrorData  *error;
	bool		stopped_flow;
	bool		is_planned;
	bool		has_external_effects;
	Jsonb	   *unlogged;
} StepAttempt;

/* These return NULL if there is no such attempt.  Those that go by name pass over replays and discarded ones. */
extern StepAttempt *step_find(int64 id);
extern StepAttempt *step_find_last(int64 instance_id, const char *name);
extern StepAttempt *step_find_before(int64 instance_id, const char *name, int64 id);

/* Discarded attempts count, but replays do not. */
extern int64 step_count_starts(int64 instance_id, const char *name);

/* Has any attempt completed or committed a chunk?  Discarded ones count, since their work stays. */
extern bool step_has_done_work(int64 instance_id, const char *name);

/* "resumed" is the attempt that this one goes on from, or NULL. */
extern StepAttempt *step_insert(const Execution *execution, const char *name, const char *kind,
								bool has_external_effects, const StepAttempt *resumed);

/* Hides from the flow the attempts of this visit and later ones, so that the step runs again. */
extern void step_discard_attempts(int64 instance_id, const char *name, int64 visit);

extern void step_set_visit(StepAttempt *attempt, int64 visit);
extern void step_set_planned(int64 id, double total);
extern void step_set_total(int64 id, double total);

/* What a step's checkpoint stands for.  Either may be NULL. */
typedef struct StepBasis
{
	Jsonb	   *tables;
	const char *sql;			/* of its reader or statement */
} StepBasis;

extern StepBasis step_basis(int64 id);
extern void step_set_sql(int64 id, const char *sql);

/* Adds to those stored, or replaces them table by table. */
extern void step_note_tables(int64 id, Jsonb *tables);

/* Clears the basis of an instance's unfinished steps, so that a restart does not check it. */
extern void steps_forget_basis(int64 instance_id);

/* A member of a checkpoint, which says that all items up to there were filtered out, and had no effect. */
#define ONLY_FILTERED "only_filtered"

/* Is that so of all that its attempts have committed? */
extern bool step_has_changed_nothing(int64 id);

/* Sets the counts of such a step's attempts back to zero, so that it can start over. */
extern void step_forget_counts(int64 id);

/* If no attempt has committed any work, deletes its partitions and returns true. */
extern bool step_discard_plan(int64 id);

extern void step_choose_exit_code(int64 id, const char *exit_code);

/* The chosen exit code; failing that, one that tells of skips; or NULL. */
extern char *step_exit_code(int64 id);
extern void step_end(int64 id, const Outcome *outcome, bool stops_flow);

/* The totals of its partitions, as an object of read_count, write_count, filter_count and skip_count. */
extern Jsonb *step_counts(int64 id);

extern void step_note_external_effects(int64 id);

/*
 * Records unlogged tables that the step uses, and puts a row into an unlogged
 * table of ours.  If that row is gone later, a crash has emptied them all.
 */
extern void step_note_unlogged(int64 id, int64 first_id, int64 job_id, Jsonb *tables);
extern bool step_unlogged_tables_survive(int64 first_id);

#endif							/* STRIDE_REPOSITORY_STEPS_H */
