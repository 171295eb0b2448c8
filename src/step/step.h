/*
 * step.h
 *		One attempt at a step, from its first record to its last.
 */
#ifndef STRIDE_STEP_STEP_H
#define STRIDE_STEP_STEP_H

#include "repository/steps.h"
#include "step/type.h"

/*
 * Runs a step, going on from "resumed" unless that is NULL.  "visit" is that of
 * the attempt whose place in the flow it takes, or 0.  Sets "attempt" to the
 * new one.  Raises only errors that it could not record.
 */
extern Outcome step_run(JobRun *job, const StepDefinition *definition,
						const StepAttempt *resumed, int64 visit, StepAttempt **attempt);

/* The same, for the attempt in which the job was parked. */
extern Outcome step_continue(JobRun *job, const StepDefinition *definition,
							 const StepAttempt *attempt, const ParkedStep *parked);

/* Takes partitions of a step that another worker is running.  "parked" is NULL for a new helper. */
extern void step_help(JobRun *job, const StepDefinition *definition,
					  const StepAttempt *attempt, const ParkedStep *parked);

/* What an error that ended some work means: a failure, or the stop that caused it. */
extern Outcome outcome_of_error(JobRun *job, ErrorData *error);

#endif							/* STRIDE_STEP_STEP_H */
