/*
 * status.c
 *		The statuses of jobs, steps and partitions.
 */
#include "postgres.h"

#include "base/status.h"

static const char *const status_names[] = {
	[STRIDE_STARTING] = "STARTING",
	[STRIDE_STARTED] = "STARTED",
	[STRIDE_STOPPING] = "STOPPING",
	[STRIDE_COMPLETED] = "COMPLETED",
	[STRIDE_STOPPED] = "STOPPED",
	[STRIDE_FAILED] = "FAILED",
	[STRIDE_ABANDONED] = "ABANDONED",
};

const char *
status_name(Status status)
{
	return status_names[status];
}

Status
status_from_name(const char *name)
{
	for (int i = 0; i < (int) lengthof(status_names); i++)
		if (strcmp(status_names[i], name) == 0)
			return (Status) i;
	elog(ERROR, "unrecognized status \"%s\"", name);
}

/* A custom exit code never hides a failure or a stop. */
const char *
outcome_exit_code(const Outcome *outcome)
{
	if (outcome->status == STRIDE_COMPLETED && outcome->exit_code != NULL)
		return outcome->exit_code;
	return status_name(outcome->status);
}
