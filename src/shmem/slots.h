/*
 * slots.h
 *		A worker's slot in shared memory, the teams of steps, and signals to workers.
 */
#ifndef STRIDE_SHMEM_SLOTS_H
#define STRIDE_SHMEM_SLOTS_H

#include "compat.h"
#include "shmem/shared.h"

/* This process's slot, or NULL if it is no worker of ours. */
extern WorkerSlot *my_slot;

/* The slot is released at exit, as dead unless the work is then finished. */
extern void slot_attach(int index);
extern void slot_set_unfinished(bool unfinished);

/* From now on the launcher may lend the slot, and perhaps ask the worker to park. */
extern void slot_begin_idle(ProcessTie tie);

/* Returns false while the slot is lent.  The launcher sets the latch when it is back. */
extern bool slot_try_end_idle(void);

/* Exits, and leaves the work to a later process, which comes by the deadline if there is one. */
pg_noreturn extern void slot_park(const ParkedStep *steps, int count, TimestampTz deadline);

/* For a job step.  Returns false if its job has all the executions it may. */
extern bool slot_enter_execution(ExecutionRef execution, int max_concurrent);
extern void slot_leave_execution(void);
extern void slot_show_wait(const char *waiting_for);

/* It is shown until slot_show_wait(NULL). */
extern void slot_show_blocker(int pid);

/*
 * Has a step's team grow or shrink to so many workers, its leader included; but
 * it gets no more new helpers than there are "unclaimed" partitions.  Any of its
 * workers may call this, and the leader's first call forms the team.
 */
extern void team_resize(int64 step_id, int workers, int unclaimed);

/*
 * For a leader with nothing to claim.  Asks for no more helpers; if there are
 * any, waits a while for one to leave or to add partitions, and returns true.
 */
extern bool team_await_helpers(int64 step_id);
extern void team_disband(int64 step_id);

/* How many workers are at work on a step. */
extern int	team_size(int64 step_id);

/* See step_skips_left().  Without a team it is 0. */
extern int64 team_skips_left(int64 step_id);
extern void team_set_skips_left(int64 step_id, int64 left);

/* Is this process a helper in that step, and has it been asked to give way? */
extern bool helper_must_leave(int64 step_id);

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
extern Team *find_team_locked(Oid database, int64 step_id);

#endif							/* STRIDE_SHMEM_SLOTS_H */
