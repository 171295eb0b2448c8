/*
 * slots.h
 *		A worker's slot in shared memory, and signals to workers.
 */
#ifndef STRIDE_SHMEM_SLOTS_H
#define STRIDE_SHMEM_SLOTS_H

#include "shmem/shared.h"

/* This process's slot, or NULL if it is no worker of ours. */
extern WorkerSlot *my_slot;

/* The slot is released at exit, as dead unless the work is then finished. */
extern void slot_attach(int index);
extern void slot_set_unfinished(bool unfinished);

/* For a job step.  Returns false if its job has all the executions it may. */
extern bool slot_enter_execution(ExecutionRef execution, int max_concurrent);
extern void slot_leave_execution(void);
extern void slot_show_wait(const char *waiting_for);

/* Asks for helpers; the second withdraws that, and waits for those that came. */
extern void team_recruit(int64 step_id, int helpers);
extern void team_disband(int64 step_id);

/* How many workers are on a step, its own included. */
extern int	team_size(int64 step_id);

/* With the lock held.  NULL unless the slot's worker leads that step. */
extern Team *team_led_by(WorkerSlot *slot, Oid database, int64 step_id);

typedef enum SignalKind
{
	SIGNAL_STOP,
	SIGNAL_CANCEL,				/* stop, without finishing the current transaction */
	SIGNAL_TUNE,
	SIGNAL_TERMINATE,
	SIGNAL_DISMISS				/* terminate, since the execution no longer exists */
} SignalKind;

/* It goes to the workers that match every field that is not 0. */
typedef struct WorkerSignal
{
	SignalKind	kind;
	Oid			database;
	Oid			role;
	int64		execution_id;
	Oid			installation;
} WorkerSignal;

extern void signal_workers(const WorkerSignal *message);

/* In this database. */
extern bool execution_has_worker(int64 execution_id);

/* What a dead worker of an execution said last, or NULL. */
extern ErrorData *execution_last_words(int64 execution_id);

/* The caller holds the lock. */
extern int	count_executions_locked(Oid database, int64 job_id);
extern bool has_worker_locked(Oid database, int64 execution_id);

#endif							/* STRIDE_SHMEM_SLOTS_H */
