/*
 * dispatch.c
 *		The launcher's queue, and starting workers for it.
 *
 * Sweepers go first, one at a time; then launches, in order; then helpers.
 * The queue is private memory, and a sweep rebuilds it from the tables.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "nodes/pg_list.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "runtime/dispatch.h"
#include "runtime/worker.h"
#include "shmem/slots.h"

typedef struct LaunchKey
{
	int64		execution_id;
	int64		database;
} LaunchKey;

typedef struct QueuedLaunch
{
	LaunchKey	key;
	Request		request;
	dlist_node	link;
} QueuedLaunch;

/* What we know of the worker last started in a slot. */
typedef struct Started
{
	BackgroundWorkerHandle *handle;
	Request		request;
} Started;

static HTAB *launches;
static dlist_head launch_order = DLIST_STATIC_INIT(launch_order);
static List *sweeps;			/* of database OIDs */
static List *inspections;		/* the same */
static Started *started;
static bool postmaster_is_full;

void
dispatch_init(void)
{
	launches = hash_create("pg_stride queue", 64,
						   &(HASHCTL) {.keysize = sizeof(LaunchKey), .entrysize = sizeof(QueuedLaunch)},
						   HASH_ELEM | HASH_BLOBS);
	started = palloc0(shared->slot_count * sizeof(Started));
}

/* The id may be a new execution's, if the extension has been created again. */
void
queue_launch(const Request *request)
{
	bool		found;
	QueuedLaunch *launch = hash_search(launches, &(LaunchKey) {request->execution.id, request->database},
									   HASH_ENTER, &found);

	launch->request = *request;
	if (!found)
		dlist_push_tail(&launch_order, &launch->link);
}

void
withdraw_launch(const Request *request)
{
	QueuedLaunch *launch = hash_search(launches, &(LaunchKey) {request->execution.id, request->database},
									   HASH_FIND, NULL);

	if (launch == NULL)
		return;
	dlist_delete(&launch->link);
	hash_search(launches, &launch->key, HASH_REMOVE, NULL);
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
	return sweeps != NIL || !dlist_is_empty(&launch_order);
}

static int
count_live(bool sweepers)
{
	int			count = 0;

	foreach_slot(slot)
		count += slot_is_live(slot) && (slot->work.kind == WORKER_SWEEPER) == sweepers;
	return count;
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

static WorkerSlot *
start_worker(const Assignment *work)
{
	WorkerSlot *slot = find_free_slot(work->kind);
	Started    *record;
	BackgroundWorker worker;

	if (slot == NULL || postmaster_is_full)
		return NULL;
	record = &started[slot - shared->slots];
	if (record->handle != NULL)
		pfree(record->handle);
	*record = (Started) {0};

	worker = worker_describe(work, (int) (slot - shared->slots));
	postmaster_is_full = !RegisterDynamicBackgroundWorker(&worker, &record->handle);
	if (postmaster_is_full)
		return NULL;
	*slot = (WorkerSlot) {.state = SLOT_LAUNCHING, .work = *work};
	return slot;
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
	if (slot->work.kind == WORKER_JOB)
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

static bool
has_capacity(void)
{
	return count_live(false) < stride_max_workers && !postmaster_is_full;
}

/* Returns the team that a helper works for, unless its leader has finished. */
static Team *
team_of(const WorkerSlot *helper)
{
	Team	   *team = NULL;

	foreach_slot(slot)
		if (team == NULL)
			team = team_led_by(slot, helper->work.database, helper->work.helped_step);
	return team;
}

static bool
has_refetched_helper(const Team *team)
{
	foreach_slot(slot)
		if (slot_is_live(slot) && slot->gives_way && team_of(slot) == team)
			return true;
	return false;
}

/* Or one long step could keep every other job waiting.  The helper is replaced when there is room. */
static void
refetch_helper(void)
{
	foreach_slot(slot)
	{
		Team	   *team = slot->state == SLOT_RUNNING && slot->work.kind == WORKER_HELPER ? team_of(slot) : NULL;

		if (team != NULL && !has_refetched_helper(team))
		{
			slot->gives_way = true;
			team->wanted++;
			return;
		}
	}
}

static void
start_launches(void)
{
	dlist_mutable_iter iterator;

	dlist_foreach_modify(iterator, &launch_order)
	{
		QueuedLaunch *launch = dlist_container(QueuedLaunch, link, iterator.cur);
		const Request *request = &launch->request;
		WorkerSlot *slot = NULL;

		if (request->max_concurrent > 0 &&
			count_executions_locked(request->database, request->execution.job_id) >= request->max_concurrent)
			continue;
		if (has_capacity())
			slot = start_worker(&(Assignment) {WORKER_JOB, request->database, request->role,
								.depth = 1, .executions = {request->execution}});
		if (slot == NULL)
		{
			refetch_helper();
			return;
		}
		started[slot - shared->slots].request = *request;
		withdraw_launch(request);
	}
}

static void
start_helpers(const WorkerSlot *leader, Team *team)
{
	Assignment	work = leader->work;

	if (has_refetched_helper(team))
		return;
	work.kind = WORKER_HELPER;
	work.helped_step = team->step_id;
	work.depth = work.inherited_depth = team->depth;
	while (team->wanted > 0 && !leader->stop && has_capacity() && start_worker(&work) != NULL)
		team->wanted--;
}

bool
dispatch(void)
{
	postmaster_is_full = false;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	foreach_slot(slot)
		if (slot->state == SLOT_LAUNCHING)
			reclaim_unborn(slot);
	if (count_live(true) == 0)
		start_sweeper();
	start_launches();
	foreach_slot(slot)
		for (int i = 0; slot->state == SLOT_RUNNING && i < slot->team_count; i++)
			start_helpers(slot, &slot->teams[i]);
	LWLockRelease(shared->lock);
	return !postmaster_is_full;
}
