/*
 * lending.c
 *		Keeping to stride.max_workers, with the slots of idle workers lent to others.
 *
 * A worker whose slot is lent does not count, and does no work until it has a
 * slot again.  It is then served before any launch.
 *
 * A worker that is blocked within its transaction may hold locks, so it cannot
 * wait for a slot afterwards.  The limit is raised while it is blocked instead.
 */
#include "postgres.h"

#include "storage/proc.h"
#include "utils/timestamp.h"

#include "runtime/launcher.h"
#include "shmem/slots.h"

/* A worker that has been idle for this long is paused or blocked, and not just between two throttled chunks. */
#define LONG_IDLE_MS 2000

static bool
works_on_job(const WorkerSlot *slot)
{
	return slot_is_live(slot) && slot->work.kind != WORKER_SWEEPER;
}

/* Returns the team that a helper works for, unless its leader has finished. */
static Team *
team_of(const WorkerSlot *helper)
{
	if (helper->state != SLOT_RUNNING || helper->work.kind != WORKER_HELPER)
		return NULL;
	return find_team_locked(helper->work.database, helper->work.helped_step);
}

bool
has_leaving_helper(const Team *team)
{
	foreach_slot(slot)
		if (slot->gives_way && team_of(slot) == team)
			return true;
	return false;
}

static void
ask_to_leave(WorkerSlot *helper)
{
	Team	   *team = team_of(helper);

	if (team == NULL || helper->gives_way)
		return;
	helper->gives_way = true;
	team->wanted++;
	SetLatch(helper->latch);
}

void
ask_a_helper_to_leave(void)
{
	foreach_slot(slot)
	{
		Team	   *team = team_of(slot);

		if (team != NULL && !has_leaving_helper(team))
		{
			ask_to_leave(slot);
			return;
		}
	}
}

static bool
is_long_idle(const WorkerSlot *slot, TimestampTz now)
{
	return slot->idle_since != 0 && TimestampDifferenceExceeds(slot->idle_since, now, LONG_IDLE_MS);
}

bool
has_had_its_turn(const WorkerSlot *slot, TimestampTz now)
{
	return is_long_idle(slot, now) || (slot->idle_since != 0 && now >= slot->kept_until);
}

static bool
can_lend(const WorkerSlot *slot, bool must_be_long_idle, TimestampTz now)
{
	return works_on_job(slot) && !slot->is_lent &&
		(must_be_long_idle ? is_long_idle(slot, now) : has_had_its_turn(slot, now));
}

/* A helper goes first, since it can also give up its process. */
static void
lend_one(bool must_be_long_idle, TimestampTz now)
{
	WorkerSlot *best = NULL;

	foreach_slot(slot)
	{
		if (can_lend(slot, must_be_long_idle, now) &&
			(best == NULL || (slot->work.kind != best->work.kind ? slot->work.kind == WORKER_HELPER :
							  slot->idle_since < best->idle_since)))
			best = slot;
	}
	Assert(best != NULL);
	best->is_lent = true;
	ask_to_leave(best);
}

/* Lends nothing unless that brings the slots in use below the limit. */
static bool
make_room(int limit, bool may_borrow, bool must_be_long_idle)
{
	TimestampTz now = GetCurrentTimestamp();
	int			in_use = 0;
	int			lendable = 0;

	foreach_slot(slot)
	{
		in_use += works_on_job(slot) && !slot->is_lent;
		lendable += may_borrow && can_lend(slot, must_be_long_idle, now);
	}
	if (in_use - lendable >= limit)
		return false;
	for (; in_use >= limit; in_use--)
		lend_one(must_be_long_idle, now);
	return true;
}

/* The server may leave the start of a cancelled wait behind. */
bool
is_long_blocked(const WorkerSlot *slot, TimestampTz now)
{
	PGPROC	   *process = slot->process;
	TimestampTz since;

	if (slot->state != SLOT_RUNNING || !works_on_job(slot) || slot->idle_since != 0 || process->waitLock == NULL)
		return false;
	since = (TimestampTz) pg_atomic_read_u64(&process->waitStart);
	return since != 0 && TimestampDifferenceExceeds(since, now, LONG_IDLE_MS);
}

static int
count_blocked(void)
{
	TimestampTz now = GetCurrentTimestamp();
	int			blocked = 0;

	foreach_slot(slot)
		blocked += is_long_blocked(slot, now);
	return blocked;
}

bool
blocked_workers_take_slots(void)
{
	return stride_max_workers > 0 && count_blocked() > stride_max_workers;
}

/* At most twice the setting, or a queue of jobs that want one row would take every process, and then all run at once. */
static int
limit_with_blocked_workers(void)
{
	int			blocked = count_blocked();

	return stride_max_workers + Min(blocked, stride_max_workers);
}

bool
make_room_for_launch(void)
{
	return make_room(limit_with_blocked_workers(), true, false);
}

/* A helper in a throttled job's slot would be started and sent away for every chunk of that job. */
bool
make_room_for_helper(const WorkerSlot *leader)
{
	TimestampTz now = GetCurrentTimestamp();
	int			returning = 0;

	foreach_slot(slot)
		returning += works_on_job(slot) && slot->is_lent && (leader->idle_since != 0 || !is_long_idle(slot, now));
	return make_room(stride_max_workers - returning, leader->idle_since == 0, true);
}

static WorkerSlot *
first_to_ask_back(void)
{
	WorkerSlot *first = NULL;

	foreach_slot(slot)
		if (works_on_job(slot) && slot->asked_back_at != 0 &&
			(first == NULL || slot->asked_back_at < first->asked_back_at))
			first = slot;
	return first;
}

bool
return_lent_slots(void)
{
	WorkerSlot *slot;

	while ((slot = first_to_ask_back()) != NULL)
	{
		TimestampTz now = GetCurrentTimestamp();

		/* A limit of 0 only keeps launches from starting. */
		if (stride_max_workers > 0 && !make_room_for_launch())
			return false;

		/* It keeps the slot for as long as it waited, or a long queue would leave a throttled job one chunk a turn. */
		slot->kept_until = now + (now - slot->asked_back_at) + slot->parked_us;
		slot->parked_us = 0;
		slot->asked_back_at = 0;
		slot->is_lent = false;
		SetLatch(slot->latch);
	}
	return true;
}
