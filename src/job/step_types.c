/*
 * step_types.c
 *		The kinds of step.
 */
#include "postgres.h"

#include "chunk/step.h"
#include "job/step_types.h"
#include "step/kinds/kinds.h"

static const StepType *const step_types[] = {
	&chunk_step_type,
	&dml_step_type,
	&tasklet_step_type,
	&command_step_type,
	&decider_step_type,
	&split_step_type,
	&job_step_type,
};

const StepType *
step_type_of(const StepDefinition *step)
{
	for (int i = 0; i < (int) lengthof(step_types); i++)
		if (strcmp(step_types[i]->kind, step->kind) == 0)
			return step_types[i];
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("step \"%s\" is of unrecognized kind \"%s\"", step->name, step->kind),
			 errhint("Make it with a function such as stride.chunk() or stride.tasklet().")));
}
