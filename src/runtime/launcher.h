/*
 * launcher.h
 *		The parts of the launcher.  No other process calls these.
 */
#ifndef STRIDE_RUNTIME_LAUNCHER_H
#define STRIDE_RUNTIME_LAUNCHER_H

#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"

#include "shmem/slots.h"

/* catalog_watch.c.  The lists are new ones, of OIDs.  Changes count from the function's last call. */
extern void catalog_watch_init(void);
extern List *list_open_databases(void);
extern List *newly_open_databases(void);
extern bool roles_may_have_changed(void);

/* dispatch.c.  What is queued already is not queued again. */
extern void dispatch_init(void);
extern void queue_sweep(Oid database, bool urgent);
extern void queue_inspection(Oid database);

/* Starts what can be started.  Returns false if the postmaster had no process for some of it. */
extern bool dispatch(void);

/* queue.c.  A launch that is queued already keeps its place. */
extern void queue_init(void);
extern bool queue_is_empty(void);
extern void queue_launch(const Request *request);
extern void withdraw_launch(const Request *request);

/* Withdraws it, and sends its role to the back of the round. */
extern void launch_was_started(const Request *request);

/* waiters.c */
extern void tell_workers_of_waiters(void);

/* worker.c, for RegisterDynamicBackgroundWorker(). */
extern BackgroundWorker worker_describe(const Assignment *work, int slot_index);

/*
 * The rest need the lock held.
 */

/* dispatch.c.  Is anything queued, or any slot in use? */
extern bool dispatch_has_work(void);

/* queue.c.  NULL if none may start. */
extern const Request *next_launch(void);

/* lending.c.  These return whether there is a slot for one more worker. */
extern bool make_room_for_launch(void);
extern bool make_room_for_helper(const WorkerSlot *leader);

/* Is it idle, and no longer owed time for having waited? */
extern bool has_had_its_turn(const WorkerSlot *slot, TimestampTz now);

/* Has it been waiting for a lock within its transaction for some seconds? */
extern bool is_long_blocked(const WorkerSlot *slot, TimestampTz now);

/* Are more workers blocked than the limit is raised for? */
extern bool blocked_workers_take_slots(void);

/* To the workers that have work again.  Returns false if one is left waiting. */
extern bool return_lent_slots(void);

/* Asks a helper to leave, so that there will be room.  It is replaced when there is more. */
extern void ask_a_helper_to_leave(void);
extern bool has_leaving_helper(const Team *team);

/* parking.c.  May one more worker process start?  The second has an idle job park if that would help. */
extern bool has_process_to_spare(void);
extern bool make_room_for_process(void);

/* Would one more worker take the last process that the server is likely to have? */
extern bool is_down_to_last_process(void);

/* Has its job or its role so many idle executions that it must wait for them? */
extern bool would_crowd_out_others(const Request *launch);

/* Returns false if every idle job is tied to its process. */
extern bool ask_one_to_park(void);
extern void ask_to_park(WorkerSlot *slot, ProcessTie tie_to_break);
extern void withdraw_requests_to_park(void);

/* The parked job that should get a worker again next, or NULL. */
extern WorkerSlot *next_parked_job(void);

/* shortage.c.  What work waits for, that only tied workers may be able to give. */
typedef enum Shortage
{
	SHORT_OF_NOTHING,
	SHORT_OF_SLOTS,
	SHORT_OF_PROCESSES
} Shortage;

/* After each dispatch.  Returns true if the caller is to send the signal, once it has released the lock. */
extern bool relieve_shortage(Shortage shortage, bool has_eased, WorkerSignal *signal);
extern bool job_has_tied_worker(Oid database, int64 job_id);

#endif							/* STRIDE_RUNTIME_LAUNCHER_H */
