/*
 * on_commit.c
 *		Requests and signals that take effect if the caller's transaction commits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "shmem/mailbox.h"
#include "shmem/on_commit.h"

typedef struct PendingAction
{
	SubTransactionId made_in;
	bool		is_signal;
	Request		request;
	WorkerSignal message;
} PendingAction;

/* In TopTransactionContext. */
static List *pending;
static TransactionId preparing_xid;

static void
add_pending(PendingAction action)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	action.made_in = GetCurrentSubTransactionId();
	pending = lappend(pending, memcpy(palloc(sizeof(action)), &action, sizeof(action)));
	MemoryContextSwitchTo(caller);
}

void
post_on_commit(const Request *request)
{
	add_pending((PendingAction) {.request = *request});
}

void
signal_on_commit(const WorkerSignal *message)
{
	add_pending((PendingAction) {.is_signal = true, .message = *message});
}

/* At commit the changes are visible already, and an error would be a PANIC. */
static void
at_transaction_event(XactEvent event, void *arg)
{
	if (pending == NIL || event == XACT_EVENT_PRE_COMMIT)
		return;
	if (event == XACT_EVENT_PRE_PREPARE)
	{
		preparing_xid = GetTopTransactionId();
		return;
	}
	if (event == XACT_EVENT_PREPARE)
		launcher_post(&(Request) {REQUEST_SWEEP_AFTER, MyDatabaseId, .xid = preparing_xid});
	else if (event == XACT_EVENT_COMMIT)
	{
		foreach_ptr(PendingAction, action, pending)
		{
			if (action->is_signal)
				signal_workers(&action->message);
			else
				launcher_post(&action->request);
		}
	}
	pending = NIL;
}

/* Subtransaction ids ascend, so what one made and its children made comes last. */
static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && pending != NIL &&
		   ((PendingAction *) llast(pending))->made_in >= id)
		pending = list_delete_last(pending);
}

void
on_commit_install(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
