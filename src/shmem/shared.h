/*
 * shared.h
 *		The extension's shared state.
 *
 * It holds only what may be lost: who is alive, requests for the launcher,
 * signals for workers, and what they wait for.  The tables are the truth.
 */
#ifndef STRIDE_SHMEM_SHARED_H
#define STRIDE_SHMEM_SHARED_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "pg_stride.h"

#define MAILBOX_SIZE	1024
#define MAX_PARKED_JOBS 100
#define SWEPT_DATABASES 1024
#define MAX_JOB_DEPTH	(MAX_NESTING + 1)

/* Steps nested deeper than this run without helpers. */
#define MAX_TEAMS		16

/* A worker that is in more steps than this, one within another, keeps its process. */
#define MAX_PARKED_STEPS 8

typedef struct ExecutionRef
{
	int64		id;
	int64		job_id;
} ExecutionRef;

typedef enum RequestKind
{
	REQUEST_LAUNCH,
	REQUEST_WITHDRAW,			/* a launch that has been stopped */
	REQUEST_SWEEP,				/* look for queued and orphaned executions */
	REQUEST_SWEEP_AFTER,		/* the same, once "xid" has ended, or else shortly */
	REQUEST_SWEEP_LATER,		/* the same, with the next inspections */
	REQUEST_NOTE_JOB_DATABASE
} RequestKind;

typedef struct Request
{
	RequestKind kind;
	Oid			database;
	Oid			role;
	ExecutionRef execution;
	int			max_concurrent;
	TransactionId xid;
	TimestampTz deadline;		/* of a launch, or 0 */
} Request;

typedef enum WorkerKind
{
	WORKER_JOB,
	WORKER_HELPER,				/* takes partitions of another worker's step */
	WORKER_SWEEPER
} WorkerKind;

typedef struct Assignment
{
	WorkerKind	kind;
	Oid			database;
	Oid			role;
	Oid			installation;	/* the extension's OID, once a worker has seen it */
	bool		only_inspects;	/* a sweeper that only looks for what has been dropped */
	int64		helped_step;

	/* The launched execution, then those of its job steps that the worker is in. */
	int			depth;
	int			inherited_depth;	/* how many of those a helper was started in */
	ExecutionRef executions[MAX_JOB_DEPTH];
} Assignment;

/* A step that wants helpers. */
typedef struct Team
{
	int64		step_id;
	int			depth;
	int			wanted;
	bool		leader_rests;	/* it has found no partition to claim */
	int64		skips_left;
} Team;

/* What a walk through a flow remembers of the steps that it has passed. */
typedef struct FlowHistory
{
	bool		had_skips;
	int64		failed_step;	/* the last whose failure a transition has handled, or 0 */
} FlowHistory;

/* The transactions in a row that have got a step no further. */
typedef struct Tries
{
	int			retries;
	int			ways_given;		/* to waiters, by those that could be no smaller */
} Tries;

/* What keeps an idle worker from parking, from the weakest up; see runtime/shortage.c. */
typedef enum ProcessTie
{
	TIE_NONE,
	TIE_TRANSACTION,			/* it is blocked in one that can be done again */
	TIE_PRECAUTION,				/* a new process may fail, but cannot go wrong */

	/* With these it cannot go on in a new process. */
	TIE_SESSION_STATE,
	TIE_STATEMENT				/* it is in the middle of what cannot be done again */
} ProcessTie;

/* A step that a parked worker was in. */
typedef struct ParkedStep
{
	int64		id;				/* 0 ends a list */
	int			partition;		/* 0 if it was being planned, or waiting for its helpers */
	int			workers;
	bool		is_shared;
	FlowHistory history;
	Tries		tries;
} ParkedStep;

typedef enum SlotState
{
	SLOT_FREE,
	SLOT_LAUNCHING,
	SLOT_RUNNING,
	SLOT_PARKED,				/* its job is idle, and has no worker for now */
	SLOT_DEAD,					/* its worker left work unfinished */
	SLOT_SWEEPING				/* dead, and a sweeper has been sent */
} SlotState;

typedef struct WorkerSlot
{
	SlotState	state;
	Assignment	work;
	int			pid;
	Latch	   *latch;
	struct PGPROC *process;
	TimestampTz attached_at;
	int			team_count;
	Team		teams[MAX_TEAMS];

	/* Lending; see runtime/lending.c.  The times are 0 for none. */
	TimestampTz idle_since;
	bool		is_lent;
	TimestampTz asked_back_at;
	TimestampTz kept_until;

	/* Parking; see runtime/parking.c. */
	ProcessTie	tie;			/* while it is idle */
	volatile ProcessTie tie_if_blocked; /* written by the worker, without the lock */
	volatile TimestampTz asked_to_park_at;
	volatile ProcessTie tie_to_break;	/* the strongest that this request overrides */
	ProcessTie	evicted_for;	/* why it was stopped, unless an operator did that */
	ParkedStep	parked_in[MAX_PARKED_STEPS + 1];	/* from the outermost in */
	TimestampTz throttled_until;	/* written by the worker, without the lock */
	uint32		throttled_tunings;	/* that time holds until there are more */
	TimestampTz parked_at;
	TimestampTz deadline;
	int64		parked_us;		/* how long it was parked last, until it has worked again */

	/* See runtime/waiters.c.  Each names a transaction of the worker by its start, or is 0. */
	volatile TimestampTz asks_about;
	volatile TimestampTz waited_for;

	/* The worker reads these without the lock. */
	volatile bool stop;
	volatile bool gives_way;	/* a helper, to a launch, after its partition */
	volatile uint32 tunings;

	/* It writes these without the lock; they are only shown. */
	int64		step_id;
	int			chunk_size;
	char		waiting_for[NAMEDATALEN];
	int			blocker;		/* the process that it waits for, other than at a lock; or 0 */

	/* Why it died. */
	int			sqlerrcode;
	char		last_words[256];
} WorkerSlot;

#define slot_has_process(slot) ((slot)->state == SLOT_LAUNCHING || (slot)->state == SLOT_RUNNING)
#define slot_is_live(slot) (slot_has_process(slot) || (slot)->state == SLOT_PARKED)
#define slot_has_parked(slot) ((slot)->parked_in[0].id != 0)
#define parked_job_must_end(slot, now) ((slot)->stop || ((slot)->deadline != 0 && (now) >= (slot)->deadline))

typedef struct SharedState
{
	LWLock	   *lock;			/* guards all the rest */
	TimestampTz created_at;		/* every live worker has started since */
	pg_atomic_uint32 changes;	/* counts the calls of announce_change() */

	/* Databases swept since then.  Those overwritten are only swept again. */
	Oid			swept[SWEPT_DATABASES];
	uint32		swept_count;

	bool		work_is_waiting;	/* for a slot */
	bool		mailbox_overflowed;
	int			request_count;
	Request		requests[MAILBOX_SIZE];

	int			slot_count;
	WorkerSlot	slots[FLEXIBLE_ARRAY_MEMBER];
} SharedState;

extern SharedState *shared;

#define foreach_slot(slot) \
	for (WorkerSlot *slot = shared->slots; slot < shared->slots + shared->slot_count; slot++)

extern void shared_attach(void);

/*
 * To wait for an execution, a worker or a sweep to end, or for a team to change:
 * take the count, look, and then await a change from that count.  The wait may
 * also end early.
 */
extern void announce_change(void);
extern uint32 changes_announced(void);
extern void await_change(uint32 seen, long timeout_ms);

/* Of this process's database. */
extern bool database_is_swept(void);
extern void note_database_swept(void);

#endif							/* STRIDE_SHMEM_SHARED_H */
