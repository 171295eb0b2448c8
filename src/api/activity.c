/*
 * activity.c
 *		What the workers are doing, for the progress view.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "runtime/join.h"
#include "shmem/shared.h"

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

	for (const WorkerSlot *slot = slots; slot < slots + shared->slot_count; slot++)
	{
		const char *wait;

		if (slot->state != SLOT_RUNNING || slot->work.depth == 0 || slot->work.database != MyDatabaseId ||
			!has_privs_of_role(GetUserId(), slot->work.role))
			continue;
		wait = waiting_for(slot);
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]) {Int32GetDatum(slot->pid), Int64GetDatum(slot->step_id),
							 Int32GetDatum(slot->chunk_size), wait ? CStringGetTextDatum(wait) : (Datum) 0},
							 (bool[]) {false, false, slot->chunk_size == 0, wait == NULL});
	}
	return (Datum) 0;
}
