/*
 * queue.c
 *		The launches that wait for a worker, and whose turn it is.
 *
 * Each role has a queue of its own, in order of launch.  The role that runs
 * the fewest jobs goes next, and roles that run equally many take turns.  The
 * queues are the launcher's private memory; a sweep rebuilds them.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "nodes/pg_list.h"
#include "utils/hsearch.h"

#include "compat.h"
#include "runtime/launcher.h"
#include "shmem/slots.h"

typedef struct RoleQueue
{
	Oid			role;
	int64		turn;			/* the lowest goes first */
	dlist_head	launches;		/* never empty */
} RoleQueue;

typedef struct LaunchKey
{
	int64		execution_id;
	int64		database;
} LaunchKey;

typedef struct QueuedLaunch
{
	LaunchKey	key;
	Request		request;
	RoleQueue  *queue;
	dlist_node	link;
} QueuedLaunch;

static HTAB *launches;
static List *queues;
static int64 last_turn;			/* goes up by two, which leaves a place for newcomers */

void
queue_init(void)
{
	launches = hash_create("pg_stride queue", 64,
						   &(HASHCTL) {.keysize = sizeof(LaunchKey), .entrysize = sizeof(QueuedLaunch)},
						   HASH_ELEM | HASH_BLOBS);
}

bool
queue_is_empty(void)
{
	return queues == NIL;
}

static QueuedLaunch *
search(const Request *request, HASHACTION action)
{
	return hash_search(launches, &(LaunchKey) {request->execution.id, request->database}, action, NULL);
}

/* A newcomer goes before the role that was served last, and after all that have waited since. */
static RoleQueue *
queue_of(Oid role)
{
	RoleQueue  *created;

	foreach_ptr(RoleQueue, queue, queues)
	{
		if (queue->role == role)
			return queue;
	}
	created = palloc(sizeof(RoleQueue));
	*created = (RoleQueue) {role, last_turn - 1};
	dlist_init(&created->launches);
	queues = lappend(queues, created);
	return created;
}

void
queue_launch(const Request *request)
{
	QueuedLaunch *launch = search(request, HASH_FIND);

	/* The id may be a new execution's, if the extension has been created again. */
	if (launch == NULL || launch->request.role != request->role)
	{
		withdraw_launch(request);
		launch = search(request, HASH_ENTER);
		launch->queue = queue_of(request->role);
		dlist_push_tail(&launch->queue->launches, &launch->link);
	}
	launch->request = *request;
}

void
withdraw_launch(const Request *request)
{
	QueuedLaunch *launch = search(request, HASH_FIND);

	if (launch == NULL)
		return;
	dlist_delete(&launch->link);
	if (dlist_is_empty(&launch->queue->launches))
	{
		queues = list_delete_ptr(queues, launch->queue);
		pfree(launch->queue);
	}
	search(request, HASH_REMOVE);
}

void
launch_was_started(const Request *request)
{
	search(request, HASH_FIND)->queue->turn = last_turn += 2;
	withdraw_launch(request);
}

static bool
waits_for_its_own(const Request *request)
{
	int64		job_id = request->execution.job_id;

	if (request->max_concurrent != 0 && count_executions_locked(request->database, job_id) >= request->max_concurrent)
		return true;

	/* Where one execution idles tied to its process, the next would too, and would only drive it out. */
	if ((is_down_to_last_process() || blocked_workers_take_slots()) && job_has_tied_worker(request->database, job_id))
		return true;
	return would_crowd_out_others(request);
}

/* Launches of other jobs pass those that wait for their own. */
static const Request *
first_ready(RoleQueue *queue)
{
	const Request *held = NULL;
	dlist_iter	iterator;

	dlist_foreach(iterator, &queue->launches)
	{
		const Request *request = &dlist_container(QueuedLaunch, link, iterator.cur)->request;

		if (held != NULL && held->database == request->database && held->execution.job_id == request->execution.job_id)
			continue;
		if (!waits_for_its_own(request))
			return request;
		held = request;
	}
	return NULL;
}

static int
count_jobs_of(Oid role)
{
	int			count = 0;

	foreach_slot(slot)
		count += slot_is_live(slot) && slot->work.kind == WORKER_JOB && slot->work.role == role && !slot->is_lent;
	return count;
}

const Request *
next_launch(void)
{
	const Request *next = NULL;
	int			fewest_jobs = 0;
	int64		earliest_turn = 0;

	foreach_ptr(RoleQueue, queue, queues)
	{
		int			jobs = count_jobs_of(queue->role);
		const Request *ready;

		if (next != NULL && (jobs > fewest_jobs || (jobs == fewest_jobs && queue->turn >= earliest_turn)))
			continue;
		if ((ready = first_ready(queue)) == NULL)
			continue;
		next = ready;
		fewest_jobs = jobs;
		earliest_turn = queue->turn;
	}
	return next;
}
