/*
 * idle.c
 *		A worker's side of lending its slot while it has nothing to do.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shmem/mailbox.h"
#include "shmem/slots.h"

void
slot_begin_idle(bool can_park)
{
	TimestampTz now = GetCurrentTimestamp();
	bool		is_wanted = false;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if (my_slot->idle_since == 0)
	{
		my_slot->idle_since = now;
		is_wanted = shared->work_is_waiting;
	}
	my_slot->asked_back_at = 0;
	my_slot->can_park = can_park;
	if (!can_park)
		my_slot->asked_to_park_at = 0;
	LWLockRelease(shared->lock);
	if (is_wanted)
		launcher_wake();
}

bool
slot_try_end_idle(void)
{
	TimestampTz now = GetCurrentTimestamp();
	bool		is_lent;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	my_slot->idle_since = my_slot->asked_to_park_at = 0;
	my_slot->can_park = false;
	is_lent = my_slot->is_lent;
	if (is_lent && my_slot->asked_back_at == 0)
		my_slot->asked_back_at = now;
	LWLockRelease(shared->lock);
	if (is_lent)
		launcher_wake();
	return !is_lent;
}
