/*
 * kinds.c
 *		The kinds of step.
 */
#include "postgres.h"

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
step_type_named(const char *kind)
{
	for (int i = 0; i < (int) lengthof(step_types); i++)
		if (strcmp(step_types[i]->kind, kind) == 0)
			return step_types[i];
	return NULL;
}

const StepType *
step_type_of(const StepDefinition *step)
{
	const StepType *type = step_type_named(step->kind);

	if (type == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("step \"%s\" is of unrecognized kind \"%s\"", step->name, step->kind),
				 errhint("Make it with a function such as stride.chunk() or stride.tasklet().")));
	return type;
}
