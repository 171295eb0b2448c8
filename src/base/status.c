/*
 * status.c
 *		The statuses of jobs, steps and partitions.
 */
#include "postgres.h"

#include "base/errors.h"
#include "base/status.h"
#include "pg_stride.h"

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

void
check_exit_code(const char *code)
{
	if (code[0] == '\0' || strlen(code) > MAX_NAME_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("exit code must have 1 to %d bytes", MAX_NAME_BYTES)));
}

const char *
outcome_exit_code(const Outcome *outcome)
{
	if (outcome->exit_code != NULL)
		return outcome->exit_code;
	return status_name(outcome->status);
}

Outcome
outcome_copy(const Outcome *outcome)
{
	return (Outcome) {
		outcome->status, outcome->exit_code ? pstrdup(outcome->exit_code) : NULL,
		error_from_json(error_to_json(outcome->error))
	};
}
