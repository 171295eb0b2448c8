/*
 * check.h
 *		Checking a step's SQL when its job is defined.
 */
#ifndef STRIDE_STEP_CHECK_H
#define STRIDE_STEP_CHECK_H

#include "step/type.h"

/* Serves a whole job, so that it knows what earlier steps may create. */
struct StepCheck
{
	const JobDefinition *job;
	const StepDefinition *step;
	Bindings   *params;			/* all null; a partitioner's columns included */
	StringInfoData earlier_ddl;
	bool		earlier_alters; /* which could change a column's type */
	bool		earlier_code;	/* which could create anything */
};

/*
 * Runs an action that analyzes SQL.  Returns false if it failed for want of
 * an object that an earlier step may create; raises any other error.
 */
extern bool check_attempt(StepCheck *check, Action action, void *arg);

extern void check_script(StepCheck *check, const char *sql, Bindings *bindings);
extern void check_syntax_within(StepCheck *check, Jsonb *options);
extern void check_listeners(StepCheck *check, List *const *listeners, Event first, Event last);

/* A query or an expression that gives one value; "type" may be InvalidOid for any. */
extern void check_value_query(StepCheck *check, const char *sql, const char *what, Oid type);

extern ItemEnvironment check_environment(const StepCheck *check);

/* Checks the options that all steps have, and then those of its type. */
extern void check_step(StepCheck *check, Bindings *job_params);

#endif							/* STRIDE_STEP_CHECK_H */
