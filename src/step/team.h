/*
 * team.h
 *		Bringing more workers to a step, sending some away, and sharing its skip limit.
 */
#ifndef STRIDE_STEP_TEAM_H
#define STRIDE_STEP_TEAM_H

#include "step/run.h"

/*
 * From within StepType.run, outside a transaction: has so many workers share
 * the step's partitions from now on, as far as there are slots for them.
 */
extern void step_recruit(StepRun *step, int workers);

/* Lets another worker go on with step->partition from its checkpoint. */
extern void step_hand_back_partition(StepRun *step);

/*
 * For a leader that has found no partition to claim.  Returns false once its
 * helpers have left, and have left no partition to it.
 */
extern bool step_await_helpers(StepRun *step);

/* How many more items the step may skip, after those committed.  The answer may be too low, unless it is below "wanted". */
extern int64 step_skips_left(const StepRun *step, int64 wanted);

/* Before a commit of so many skips.  Returns false if other workers have used them up. */
extern bool step_claim_skips(StepRun *step, int64 skips);

#endif							/* STRIDE_STEP_TEAM_H */
