/*
 * execution.h
 *		Executions that run an instance's skipped items again.
 */
#ifndef STRIDE_REPLAY_EXECUTION_H
#define STRIDE_REPLAY_EXECUTION_H

#include "repository/jobs.h"
#include "step/run.h"

/* Returns the id of a replay of the instance that an execution belongs to. */
extern int64 replay_launch(const Job *job, const Execution *execution, TimestampTz stop_at);

/* Makes a definition into that of its replay. */
extern void replay_adapt_definition(JobDefinition *definition);

/* In the place of the flow: runs each step that has items to replay, from the parked one if there is one. */
extern Outcome replay_run(JobRun *job, const ParkedStep *parked);

#endif							/* STRIDE_REPLAY_EXECUTION_H */
