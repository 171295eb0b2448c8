/*
 * team.h
 *		Bringing more workers to a step, or sending some away.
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

#endif							/* STRIDE_STEP_TEAM_H */
