/*
 * parking.c
 *		Leaving an idle job without a worker for a while; see runtime/parking.c.
 *
 * The job must not be able to tell.  So it parks only if a restart would go on
 * from the same place, and the process holds nothing that its SQL may rely on.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "shmem/slots.h"
#include "step/listeners.h"
#include "step/parking.h"

static bool has_session_state;

void
step_offer_to_park(const StepRun *step, int64 throttled_ms)
{
	const JobDefinition *job = step->job->definition;

	my_slot->throttled_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), throttled_ms);
	my_slot->can_park = step->can_hand_back && step->job->is_at_plain_step && my_slot->work.depth == 1 &&
		job->restartable && !step->has_external_effects && !has_session_state &&
		job->listeners[EVENT_BEFORE_JOB] == NIL && !step_listens(step, EVENT_BEFORE_STEP);
}

static bool
has_temporary_objects(void)
{
	Oid			schema;
	Oid			toast_schema;

	GetTempNamespaceState(&schema, &toast_schema);
	return OidIsValid(schema);
}

static bool
holds_advisory_lock(void)
{
	const LockData *locks = GetLockStatusData();

	for (int i = 0; i < locks->nelements; i++)
		if (locks->locks[i].pid == MyProcPid && locks->locks[i].locktag.locktag_type == LOCKTAG_ADVISORY)
			return true;
	return false;
}

void
step_park_if_asked(const StepRun *step, bool has_handed_back)
{
	if (!my_slot->can_park && my_slot->asked_to_park_at == 0)
		return;
	if (has_handed_back && my_slot->can_park)
	{
		has_session_state = has_temporary_objects() || holds_advisory_lock();
		if (!has_session_state)
			slot_park(step->job->execution->deadline);
	}
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	my_slot->can_park = false;
	my_slot->asked_to_park_at = 0;
	LWLockRelease(shared->lock);
}
