/*
 * transitions.h
 *		The graph of a job's steps.
 */
#ifndef STRIDE_DEFINITION_TRANSITIONS_H
#define STRIDE_DEFINITION_TRANSITIONS_H

#include "definition/definition.h"

extern void parse_transitions(JobDefinition *job, List *transitions);

/* The first transition that applies to a step that ended so, or NULL. */
extern const Transition *find_transition(const StepDefinition *step, const char *exit_code,
										 bool failed);

/* Can the flow lead from one step to the other, in one move or more? */
extern bool step_leads_to(const StepDefinition *from, const StepDefinition *to);

#endif							/* STRIDE_DEFINITION_TRANSITIONS_H */
