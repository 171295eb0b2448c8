/*
 * teams.c
 *		The workers that share a step.  A team is kept in its leader's slot.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "shmem/mailbox.h"
#include "shmem/slots.h"

Team *
team_led_by(WorkerSlot *slot, Oid database, int64 step_id)
{
	for (int i = 0; slot_is_live(slot) && slot->work.database == database && i < slot->team_count; i++)
		if (slot->teams[i].step_id == step_id)
			return &slot->teams[i];
	return NULL;
}

Team *
find_team_locked(Oid database, int64 step_id)
{
	Team	   *team = NULL;

	foreach_slot(slot)
		if (team == NULL)
			team = team_led_by(slot, database, step_id);
	return team;
}

static bool
is_helper_in(const WorkerSlot *slot, int64 step_id)
{
	return slot_is_live(slot) && slot->work.database == MyDatabaseId && slot->work.helped_step == step_id;
}

/* With the lock held. */
static int
count_helpers(int64 step_id)
{
	int			count = 0;

	foreach_slot(slot)
		count += is_helper_in(slot, step_id);
	return count;
}

void
team_resize(int64 step_id, int workers, int unclaimed)
{
	int			room = workers - 1;
	Team	   *team;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (!is_helper_in(my_slot, step_id) && find_team_locked(MyDatabaseId, step_id) == NULL && my_slot->team_count < MAX_TEAMS)
		my_slot->teams[my_slot->team_count++] = (Team) {step_id, my_slot->work.depth};
	foreach_slot(slot)
	{
		if (!is_helper_in(slot, step_id) || slot->gives_way || room-- > 0)
			continue;
		slot->gives_way = true;
		if (slot->state == SLOT_RUNNING)
			SetLatch(slot->latch);
	}
	if ((team = find_team_locked(MyDatabaseId, step_id)) != NULL)
		team->wanted = Max(Min(room, unclaimed), 0);
	LWLockRelease(shared->lock);
	launcher_wake();
	announce_change();
}

/* Returns the number of helpers. */
static int
set_leader_resting(int64 step_id, bool rests)
{
	Team	   *team;
	int			helpers;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if ((team = find_team_locked(MyDatabaseId, step_id)) != NULL)
	{
		team->leader_rests = rests;
		if (rests)
			team->wanted = 0;
	}
	helpers = count_helpers(step_id);
	LWLockRelease(shared->lock);
	return helpers;
}

bool
team_await_helpers(int64 step_id)
{
	uint32		seen = changes_announced();
	bool		has_helpers = set_leader_resting(step_id, true) > 0;

	/* The step cannot end before its helpers have, so a cancel must wait too. */
	HOLD_CANCEL_INTERRUPTS();
	if (has_helpers)
		await_change(seen, 1000);
	CHECK_FOR_INTERRUPTS();
	RESUME_CANCEL_INTERRUPTS();
	set_leader_resting(step_id, false);
	return has_helpers;
}

void
team_disband(int64 step_id)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (my_slot->team_count > 0 && my_slot->teams[my_slot->team_count - 1].step_id == step_id)
		my_slot->team_count--;
	LWLockRelease(shared->lock);
}

int
team_size(int64 step_id)
{
	Team	   *team;
	int			size;

	LWLockAcquire(shared->lock, LW_SHARED);
	team = find_team_locked(MyDatabaseId, step_id);
	size = count_helpers(step_id) + (team != NULL && !team->leader_rests);
	LWLockRelease(shared->lock);
	return size;
}

int64
team_skips_left(int64 step_id)
{
	Team	   *team;
	int64		left;

	LWLockAcquire(shared->lock, LW_SHARED);
	left = (team = find_team_locked(MyDatabaseId, step_id)) != NULL ? team->skips_left : 0;
	LWLockRelease(shared->lock);
	return left;
}

void
team_set_skips_left(int64 step_id, int64 left)
{
	Team	   *team;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if ((team = find_team_locked(MyDatabaseId, step_id)) != NULL)
		team->skips_left = left;
	LWLockRelease(shared->lock);
}

/* A helper gives way only in the step that it helps, not in one that it leads within a split's flow. */
bool
helper_must_leave(int64 step_id)
{
	return my_slot->gives_way && my_slot->work.helped_step == step_id;
}
