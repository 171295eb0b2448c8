/*
 * status.h
 *		The statuses of jobs, steps and partitions.
 */
#ifndef STRIDE_BASE_STATUS_H
#define STRIDE_BASE_STATUS_H

typedef enum Status
{
	STRIDE_STARTING,
	STRIDE_STARTED,
	STRIDE_STOPPING,

	/* Of these three, a later one outranks an earlier when results combine. */
	STRIDE_COMPLETED,
	STRIDE_STOPPED,
	STRIDE_FAILED,

	STRIDE_ABANDONED
} Status;

#define status_is_running(status) ((status) <= STRIDE_STOPPING)

/* An instance with such a status never runs again. */
#define status_is_closed(status) ((status) == STRIDE_COMPLETED || (status) == STRIDE_ABANDONED)

#define EXIT_CODE_WITH_SKIPS "COMPLETED WITH SKIPS"

/* How a job, a flow, a step or a partition ended. */
typedef struct Outcome
{
	Status		status;
	const char *exit_code;		/* NULL for the name of the status */
	ErrorData  *error;
} Outcome;

extern const char *status_name(Status status);
extern Status status_from_name(const char *name);
extern void check_exit_code(const char *code);
extern const char *outcome_exit_code(const Outcome *outcome);
extern Outcome outcome_copy(const Outcome *outcome);

#endif							/* STRIDE_BASE_STATUS_H */
