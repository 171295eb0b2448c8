/*
 * activity.c
 *		What the workers are doing, for the progress view.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "runtime/runtime.h"
#include "shmem/slots.h"

PG_FUNCTION_INFO_V1(stride_worker_activity);

static const char *
waiting_for(const WorkerSlot *slot)
{
	PGPROC	   *process = BackendPidGetProc(slot->pid);

	if (slot->waiting_for[0] != '\0')
		return pnstrdup(slot->waiting_for, sizeof(slot->waiting_for) - 1);
	if (process != NULL && (process->wait_event_info & 0xFF000000) == PG_WAIT_LOCK)
		return "lock";
	return NULL;
}

static bool
is_visible(const WorkerSlot *slot)
{
	return (slot->state == SLOT_RUNNING || (slot_is_live(slot) && slot_has_parked(slot))) &&
		slot->work.depth > 0 && slot->work.database == MyDatabaseId &&
		(has_privs_of_role(GetUserId(), slot->work.role) || has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS));
}

/* The helpers that the step has asked for and not got. */
static int
missing_workers(WorkerSlot *slot)
{
	const Team *team = team_led_by(slot, MyDatabaseId, slot->step_id);

	return team != NULL ? team->wanted : 0;
}

Datum
stride_worker_activity(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	WorkerSlot *slots;

	runtime_join();
	InitMaterializedSRF(fcinfo, 0);
	slots = palloc(shared->slot_count * sizeof(WorkerSlot));
	LWLockAcquire(shared->lock, LW_SHARED);
	memcpy(slots, shared->slots, shared->slot_count * sizeof(WorkerSlot));
	LWLockRelease(shared->lock);

	for (WorkerSlot *slot = slots; slot < slots + shared->slot_count; slot++)
	{
		const char *wait;

		if (!is_visible(slot))
			continue;
		wait = waiting_for(slot);
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]) {Int32GetDatum(slot->pid), Int64GetDatum(slot->step_id),
							 Int32GetDatum(slot->chunk_size), wait ? CStringGetTextDatum(wait) : (Datum) 0,
							 Int32GetDatum(missing_workers(slot)), Int32GetDatum(slot->blocker)},
							 (bool[]) {slot->state != SLOT_RUNNING, false, slot->chunk_size == 0, wait == NULL, false, slot->blocker == 0});
	}
	return (Datum) 0;
}
