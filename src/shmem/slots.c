/*
 * slots.c
 *		A worker's slot in shared memory, and signals to workers.
 */
#include "postgres.h"

#include <signal.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "shmem/mailbox.h"
#include "shmem/slots.h"

WorkerSlot *my_slot;

static SlotState state_at_exit = SLOT_FREE;
static emit_log_hook_type next_log_hook;

/* FATAL passes every PG_CATCH, and may come before we can write to any table. */
static void
keep_last_words(ErrorData *error)
{
	if (error->elevel >= ERROR && error->message != NULL && my_slot != NULL)
	{
		int			length = pg_mbcliplen(error->message, (int) strlen(error->message),
										  sizeof(my_slot->last_words) - 1);

		my_slot->sqlerrcode = error->sqlerrcode;
		strlcpy(my_slot->last_words, error->message, length + 1);
	}
	if (next_log_hook)
		next_log_hook(error);
}

/* Registered before the worker connects, so it runs after its transaction has aborted. */
static void
release_slot(int code, Datum arg)
{
	WorkerSignal end_the_rest = {
		SIGNAL_TERMINATE, my_slot->work.database, InvalidOid, my_slot->work.executions[0].id,
		my_slot->work.installation
	};

	/* An execution lives or dies whole, so that only the sweeper records a death. */
	if (state_at_exit == SLOT_DEAD)
		signal_workers(&end_the_rest);

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	my_slot->state = state_at_exit;
	LWLockRelease(shared->lock);
	my_slot = NULL;
	launcher_wake();
	announce_change();
}

void
slot_attach(int index)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	my_slot = &shared->slots[index];
	my_slot->state = SLOT_RUNNING;
	my_slot->pid = MyProcPid;
	my_slot->latch = MyLatch;
	my_slot->process = MyProc;
	my_slot->attached_at = GetCurrentTimestamp();
	my_slot->tie_if_blocked = TIE_STATEMENT;

	/* These stand if log_min_messages hides the real ones from us. */
	my_slot->sqlerrcode = ERRCODE_STRIDE_INTERRUPTED;
	strlcpy(my_slot->last_words, "no reason was logged", sizeof(my_slot->last_words));
	LWLockRelease(shared->lock);

	before_shmem_exit(release_slot, (Datum) 0);
	next_log_hook = emit_log_hook;
	emit_log_hook = keep_last_words;
}

void
slot_set_unfinished(bool unfinished)
{
	state_at_exit = unfinished ? SLOT_DEAD : SLOT_FREE;
}

void
slot_begin_idle(ProcessTie tie)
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
	my_slot->tie = tie;

	/* The launcher can then ask another. */
	if (tie > my_slot->tie_to_break && my_slot->asked_to_park_at != 0)
	{
		my_slot->asked_to_park_at = 0;
		is_wanted = true;
	}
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
	is_lent = my_slot->is_lent;
	if (is_lent && my_slot->asked_back_at == 0)
		my_slot->asked_back_at = now;
	LWLockRelease(shared->lock);
	if (is_lent)
		launcher_wake();
	return !is_lent;
}

void
slot_park(const ParkedStep *steps, int count, TimestampTz deadline)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	memcpy(my_slot->parked_in, steps, count * sizeof(ParkedStep));
	my_slot->parked_in[count].id = 0;
	my_slot->is_lent = true;
	my_slot->asked_back_at = 0;
	my_slot->parked_at = GetCurrentTimestamp();
	my_slot->deadline = deadline;
	state_at_exit = SLOT_PARKED;
	LWLockRelease(shared->lock);
	proc_exit(0);
}

bool
slot_enter_execution(ExecutionRef execution, int max_concurrent)
{
	bool		has_room;

	check_nesting(my_slot->work.depth, "job steps");
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	has_room = max_concurrent == 0 || count_executions_locked(MyDatabaseId, execution.job_id) < max_concurrent;
	if (has_room)
		my_slot->work.executions[my_slot->work.depth++] = execution;
	LWLockRelease(shared->lock);
	return has_room;
}

void
slot_leave_execution(void)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	my_slot->work.depth--;
	LWLockRelease(shared->lock);
	launcher_wake();
}

/* NULL when the wait is over. */
void
slot_show_wait(const char *waiting_for)
{
	strlcpy(my_slot->waiting_for, waiting_for ? waiting_for : "", sizeof(my_slot->waiting_for));
	if (waiting_for == NULL)
		my_slot->blocker = 0;
}

void
slot_show_blocker(int pid)
{
	my_slot->blocker = pid;
}

static bool
slot_runs_execution(const WorkerSlot *slot, int64 execution_id)
{
	for (int i = 0; i < slot->work.depth; i++)
		if (slot->work.executions[i].id == execution_id)
			return true;
	return false;
}

static bool
is_addressee(const WorkerSlot *slot, const WorkerSignal *message)
{
	return (slot_is_live(slot) || message->kind == SIGNAL_DISMISS) && slot->work.kind != WORKER_SWEEPER &&
		(!OidIsValid(message->installation) || slot->work.installation == message->installation) &&
		(!OidIsValid(message->database) || slot->work.database == message->database) &&
		(!OidIsValid(message->role) || slot->work.role == message->role) &&
		(message->execution_id == 0 || slot_runs_execution(slot, message->execution_id));
}

/* The lock keeps the worker from exiting, so its pid is still its own. */
void
signal_workers(const WorkerSignal *message)
{
	bool		terminates = message->kind == SIGNAL_TERMINATE || message->kind == SIGNAL_DISMISS;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	foreach_slot(slot)
	{
		if (!is_addressee(slot, message))
			continue;
		if (message->kind == SIGNAL_TUNE)
			slot->tunings++;
		else if (terminates && slot->state == SLOT_PARKED)
			slot->state = SLOT_FREE;
		else if (!terminates || slot->state != SLOT_RUNNING)
			slot->stop = true;
		else
			slot->team_count = 0;

		/* A new installation may give the same id to an execution of its own. */
		if (message->kind == SIGNAL_DISMISS)
			slot->work.executions[0].id = -1;

		if (slot->state != SLOT_RUNNING)
			continue;
		if (message->kind == SIGNAL_CANCEL)
			kill(slot->pid, SIGINT);
		else if (terminates && slot != my_slot)
			kill(slot->pid, SIGTERM);
		SetLatch(slot->latch);
	}
	LWLockRelease(shared->lock);

	/* A queued execution ends by being stopped, with no worker to say so. */
	if (message->kind == SIGNAL_STOP || message->kind == SIGNAL_CANCEL)
		announce_change();
}

bool
has_worker_locked(Oid database, int64 execution_id)
{
	foreach_slot(slot)
		if (slot_is_live(slot) && slot->work.database == database &&
			slot_runs_execution(slot, execution_id))
			return true;
	return false;
}

bool
execution_has_worker(int64 execution_id)
{
	bool		found;

	LWLockAcquire(shared->lock, LW_SHARED);
	found = has_worker_locked(MyDatabaseId, execution_id);
	LWLockRelease(shared->lock);
	return found;
}

/* Counts each execution of a job once, though its helpers list it too. */
int
count_executions_locked(Oid database, int64 job_id)
{
	int			count = 0;

	foreach_slot(slot)
	{
		if (!slot_is_live(slot) || slot->work.database != database)
			continue;
		for (int i = slot->work.inherited_depth; i < slot->work.depth; i++)
			count += slot->work.executions[i].job_id == job_id;
	}
	return count;
}

ErrorData *
execution_last_words(int64 execution_id)
{
	ErrorData  *error = NULL;

	LWLockAcquire(shared->lock, LW_SHARED);
	foreach_slot(slot)
	{
		/* The others of its workers were only terminated in consequence. */
		if ((slot->state == SLOT_DEAD || slot->state == SLOT_SWEEPING) &&
			slot->work.database == MyDatabaseId && slot->work.executions[0].id == execution_id &&
			(error == NULL || error->sqlerrcode == ERRCODE_ADMIN_SHUTDOWN))
			error = error_create(slot->sqlerrcode, pstrdup(slot->last_words), NULL, NULL);
	}
	LWLockRelease(shared->lock);
	return error;
}
