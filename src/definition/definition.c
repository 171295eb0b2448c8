/*
 * definition.c
 *		Finding and naming the parts of a job's definition.
 */
#include "postgres.h"

#include "base/errors.h"
#include "definition/definition.h"

const char *const event_names[EVENT_COUNT] = {
	"before_job", "after_job", "on_abandon", "before_step", "after_step", "on_completion",
	"before_chunk", "after_chunk", "on_skip", "on_retry", "on_error"
};

StepDefinition *
definition_find_step(const JobDefinition *job, const char *name)
{
	foreach_ptr(StepDefinition, step, job->steps)
	{
		if (strcmp(step->name, name) == 0)
			return step;
	}
	return NULL;
}

void
rethrow_naming_step(ErrorData *error, const StepDefinition *step)
{
	if (!error_is_interruption(error->sqlerrcode))
		error->message = psprintf("step \"%s\": %s", step->name, error->message);
	ReThrowError(error);
}

char *
describe_step(const JobDefinition *job, const StepDefinition *step)
{
	return psprintf("step \"%s\" of job \"%s\"", step->name, job->name);
}
