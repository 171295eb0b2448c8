/*
 * parking.c
 *		Keeping idle jobs from using up the server's background workers.
 *
 * A worker that lends its slot keeps its process, and the server has few.  When
 * they run short, an idle job is parked: its worker exits, and its entry in
 * shared memory stays, so that the job still counts as running.  Some seconds
 * later it gets a new worker, which looks whether it can go on.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "runtime/launcher.h"

/* The launcher, a sweeper, and the launcher of logical replication. */
#define OTHER_PROCESSES		3

/* A parked job gets a worker this often, or less often if there are so many that each has less than its share. */
#define PARKED_MS			5000
#define PARKED_SHARE_MS		200

/* A worker that has not left by then may be stuck in its own SQL. */
#define PARKING_TIMEOUT_MS	1000

/* Of the places for parked jobs. */
#define KEPT_FOR_OTHER_JOBS 20

static int
count_processes(void)
{
	int			count = 0;

	foreach_slot(slot)
		count += slot_has_process(slot) && slot->work.kind != WORKER_SWEEPER;
	return count;
}

bool
has_process_to_spare(void)
{
	int			workers = Max(stride_max_workers, 1);

	return count_processes() < Min(2 * workers, Max(workers + 1, max_worker_processes - OTHER_PROCESSES));
}

bool
is_down_to_last_process(void)
{
	return count_processes() >= max_worker_processes - OTHER_PROCESSES;
}

/* Jobs that are tied to their processes may take all that the server has, until shortage.c steps in. */
bool
make_room_for_process(void)
{
	return has_process_to_spare() || !ask_one_to_park();
}

/*
 * Shared memory has room for only so many parked jobs.  As it fills, the rest is
 * kept first for other jobs, and then for other roles.
 */
bool
would_crowd_out_others(const Request *launch)
{
	int			idle = 0;
	bool		is_of_job = false;
	bool		is_of_role = false;

	foreach_slot(slot)
	{
		if (!slot_is_live(slot) || !slot->is_lent)
			continue;
		idle++;
		is_of_job |= slot->work.database == launch->database && slot->work.executions[0].job_id == launch->execution.job_id;
		is_of_role |= slot->work.role == launch->role;
	}
	return (is_of_job && idle >= MAX_PARKED_JOBS - KEPT_FOR_OTHER_JOBS) || (is_of_role && idle >= MAX_PARKED_JOBS);
}

void
ask_to_park(WorkerSlot *slot, ProcessTie tie_to_break)
{
	slot->tie_to_break = tie_to_break;
	if (slot->asked_to_park_at == 0)
		slot->asked_to_park_at = GetCurrentTimestamp();
	SetLatch(slot->latch);
}

/* A blocked worker may have got its lock first, and must not roll back at some later wait. */
void
withdraw_requests_to_park(void)
{
	TimestampTz now = GetCurrentTimestamp();

	foreach_slot(slot)
		if (slot->asked_to_park_at != 0 && slot->idle_since == 0 &&
			TimestampDifferenceExceeds(slot->asked_to_park_at, now, PARKING_TIMEOUT_MS))
			slot->asked_to_park_at = 0;
}

bool
ask_one_to_park(void)
{
	TimestampTz now = GetCurrentTimestamp();
	WorkerSlot *longest_idle = NULL;

	foreach_slot(slot)
	{
		if (slot->state != SLOT_RUNNING)
			continue;
		if (slot->asked_to_park_at != 0)
		{
			if (!TimestampDifferenceExceeds(slot->asked_to_park_at, now, PARKING_TIMEOUT_MS))
				return true;
		}
		else if (slot->tie == TIE_NONE && has_had_its_turn(slot, now) &&
				 (longest_idle == NULL || slot->idle_since < longest_idle->idle_since))
			longest_idle = slot;
	}
	if (longest_idle == NULL)
		return false;
	ask_to_park(longest_idle, TIE_NONE);
	return true;
}

WorkerSlot *
next_parked_job(void)
{
	TimestampTz now = GetCurrentTimestamp();
	WorkerSlot *next = NULL;
	int			parked = 0;

	foreach_slot(slot)
		parked += slot->state == SLOT_PARKED;
	foreach_slot(slot)
	{
		if (slot->state != SLOT_PARKED)
			continue;
		if (parked_job_must_end(slot, now))
			return slot;
		if ((now >= slot->throttled_until || slot->tunings != slot->throttled_tunings) &&
			TimestampDifferenceExceeds(slot->parked_at, now, Max(PARKED_MS, parked * PARKED_SHARE_MS)) &&
			(next == NULL || slot->parked_at < next->parked_at))
			next = slot;
	}
	return next;
}
