/*
 * dispatch.c
 *		Starting workers for what waits.
 *
 * Sweepers go first, one at a time; then workers that lent their slots and
 * have work again; then launches and parked jobs, in turn; then helpers.
 */
#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/timestamp.h"

#include "runtime/launcher.h"
#include "shmem/slots.h"

/* What we know of the worker last started in a slot. */
typedef struct Started
{
	BackgroundWorkerHandle *handle;
	Request		request;
} Started;

static List *sweeps;			/* of database OIDs */
static List *inspections;		/* the same */
static Started *started;
static bool postmaster_is_full;
static bool is_turn_of_launches;

/* Of the current dispatch. */
static bool lacks_process;
static bool has_launched;
static bool has_continued;

void
dispatch_init(void)
{
	queue_init();
	started = palloc0(shared->slot_count * sizeof(Started));
}

void
queue_sweep(Oid database, bool urgent)
{
	if (urgent)
		sweeps = lcons_oid(database, list_delete_oid(sweeps, database));
	else
		sweeps = list_append_unique_oid(sweeps, database);
}

void
queue_inspection(Oid database)
{
	inspections = list_append_unique_oid(inspections, database);
}

/* All that follows runs with the lock held. */

bool
dispatch_has_work(void)
{
	foreach_slot(slot)
		if (slot->state != SLOT_FREE)
			return true;
	return sweeps != NIL || !queue_is_empty();
}

static bool
has_sweeper(void)
{
	foreach_slot(slot)
		if (slot_is_live(slot) && slot->work.kind == WORKER_SWEEPER)
			return true;
	return false;
}

/* The last free slot is kept for a sweeper, which is what frees the dead ones. */
static WorkerSlot *
find_free_slot(WorkerKind kind)
{
	WorkerSlot *found = NULL;

	foreach_slot(slot)
	{
		if (slot->state != SLOT_FREE)
			continue;
		if (found != NULL || kind == WORKER_SWEEPER)
			return slot;
		found = slot;
	}
	return NULL;
}

static bool
register_worker(const WorkerSlot *slot, const Assignment *work)
{
	Started    *record = &started[slot - shared->slots];
	BackgroundWorker worker = worker_describe(work, (int) (slot - shared->slots));

	if (record->handle != NULL)
		pfree(record->handle);
	*record = (Started) {0};
	postmaster_is_full = postmaster_is_full || !RegisterDynamicBackgroundWorker(&worker, &record->handle);

	/* Neither a new helper nor an inspection is worth a job's process. */
	if (postmaster_is_full && (work->kind != WORKER_HELPER || slot->state == SLOT_PARKED) && !work->only_inspects)
	{
		lacks_process = true;
		ask_one_to_park();
	}
	return !postmaster_is_full;
}

static WorkerSlot *
start_worker(const Assignment *work)
{
	WorkerSlot *slot = find_free_slot(work->kind);

	if (slot == NULL || !register_worker(slot, work))
		return NULL;
	*slot = (WorkerSlot) {.state = SLOT_LAUNCHING, .work = *work};
	return slot;
}

/* Its slot stays lent until it has work to do.  One that is only to end waits for no room. */
static bool
continue_parked_job(void)
{
	TimestampTz now = GetCurrentTimestamp();
	WorkerSlot *slot = next_parked_job();

	if (slot == NULL || !(parked_job_must_end(slot, now) || make_room_for_process()) ||
		!register_worker(slot, &slot->work))
		return false;
	slot->state = SLOT_LAUNCHING;
	slot->idle_since = slot->asked_to_park_at = 0;
	slot->parked_us = now - slot->parked_at;
	is_turn_of_launches = has_continued = true;
	return true;
}

/* A worker that the postmaster could not fork never releases its slot. */
static void
reclaim_unborn(WorkerSlot *slot)
{
	Started    *record = &started[slot - shared->slots];
	pid_t		pid;

	if (record->handle == NULL || GetBackgroundWorkerPid(record->handle, &pid) != BGWH_STOPPED)
		return;
	slot->state = SLOT_FREE;
	postmaster_is_full = true;
	if (slot_has_parked(slot))
		slot->state = SLOT_PARKED;
	else if (slot->work.kind == WORKER_JOB)
		queue_launch(&record->request);
	else if (slot->work.kind == WORKER_SWEEPER)
		queue_sweep(slot->work.database, true);
}

static bool
is_ready_for_sweep(const WorkerSlot *slot)
{
	return slot->state == SLOT_DEAD && !has_worker_locked(slot->work.database, slot->work.executions[0].id);
}

static void
start_sweeper(void)
{
	Oid			database;

	foreach_slot(slot)
	{
		if (slot->state == SLOT_SWEEPING)
			slot->state = SLOT_FREE;
		else if (is_ready_for_sweep(slot))
			queue_sweep(slot->work.database, true);
	}
	if (sweeps == NIL)
	{
		if (inspections != NIL &&
			start_worker(&(Assignment) {WORKER_SWEEPER, linitial_oid(inspections), .only_inspects = true}) != NULL)
			inspections = list_delete_first(inspections);
		return;
	}
	database = linitial_oid(sweeps);
	if (start_worker(&(Assignment) {WORKER_SWEEPER, database}) == NULL)
		return;
	sweeps = list_delete_first(sweeps);
	foreach_slot(slot)
		if (slot->work.database == database && is_ready_for_sweep(slot))
			slot->state = SLOT_SWEEPING;
}

/* Returns false if one is left waiting for a slot. */
static bool
start_launches(void)
{
	const Request *next;

	while ((next = next_launch()) != NULL)
	{
		Request		request = *next;
		WorkerSlot *slot;

		if (!make_room_for_launch() || !make_room_for_process() ||
			(slot = start_worker(&(Assignment) {WORKER_JOB, request.database, request.role,
								 .depth = 1, .executions = {request.execution}})) == NULL)
			return false;
		started[slot - shared->slots].request = request;
		launch_was_started(&request);
		is_turn_of_launches = false;
		has_launched = true;
	}
	return true;
}

static void
start_helpers(const WorkerSlot *leader, Team *team)
{
	Assignment	work = leader->work;

	if (leader->asked_to_park_at != 0 || has_leaving_helper(team))
		return;
	work.kind = WORKER_HELPER;
	work.helped_step = team->step_id;
	work.depth = work.inherited_depth = team->depth;
	while (team->wanted > 0 && !leader->stop && has_process_to_spare() && make_room_for_helper(leader) &&
		   start_worker(&work) != NULL)
		team->wanted--;
}

static Shortage
find_shortage(void)
{
	if (lacks_process)
		return SHORT_OF_PROCESSES;
	return shared->work_is_waiting && blocked_workers_take_slots() ? SHORT_OF_SLOTS : SHORT_OF_NOTHING;
}

bool
dispatch(void)
{
	WorkerSignal eviction;
	bool		evicts;

	postmaster_is_full = lacks_process = has_launched = has_continued = false;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	withdraw_requests_to_park();
	foreach_slot(slot)
		if (slot->state == SLOT_LAUNCHING)
			reclaim_unborn(slot);
	if (!has_sweeper())
		start_sweeper();
	if (!is_turn_of_launches)
		continue_parked_job();
	shared->work_is_waiting = !return_lent_slots() || !start_launches();
	while (continue_parked_job())
		continue;

	/* Or one long step could keep every other job waiting. */
	if (shared->work_is_waiting)
		ask_a_helper_to_leave();
	foreach_slot(slot)
		for (int i = 0; !shared->work_is_waiting && slot->state == SLOT_RUNNING && i < slot->team_count; i++)
			start_helpers(slot, &slot->teams[i]);
	evicts = relieve_shortage(find_shortage(), has_launched || (lacks_process && has_continued), &eviction);
	LWLockRelease(shared->lock);
	if (evicts)
		signal_workers(&eviction);
	return !postmaster_is_full;
}
