/*
 * ddl.c
 *		Reacting to commands that change what jobs stand on.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "miscadmin.h"

#include "repository/store.h"
#include "runtime/ddl.h"
#include "shmem/on_commit.h"

PG_FUNCTION_INFO_V1(stride_note_restored_executions);

static object_access_hook_type next_object_access_hook;

static bool
is_this_extension(Oid catalog, Oid object)
{
	return catalog == ExtensionRelationId && object == get_extension_oid(STRIDE_EXTENSION, true);
}

static void
on_drop(Oid catalog, Oid object)
{
	if (is_this_extension(catalog, object))
		signal_on_commit(&(WorkerSignal) {SIGNAL_DISMISS, MyDatabaseId});
	else if (catalog == AuthIdRelationId)
	{
		signal_on_commit(&(WorkerSignal) {SIGNAL_TERMINATE, .role = object});
		post_on_commit(&(Request) {REQUEST_SWEEP_JOB_DATABASES});
	}
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int sub_id, void *arg)
{
	if (next_object_access_hook)
		next_object_access_hook(access, catalog, object, sub_id, arg);
	if (access == OAT_DROP)
		on_drop(catalog, object);

	/*
	 * A new database is a copy of its template, executions and all.  An altered
	 * one may have been closed to connections when the server started.
	 */
	else if ((access == OAT_POST_CREATE || access == OAT_POST_ALTER) && catalog == DatabaseRelationId)
		post_on_commit(&(Request) {REQUEST_SWEEP, object});

	/* No sweep could read the tables while the versions differed. */
	else if (access == OAT_POST_ALTER && is_this_extension(catalog, object))
		post_on_commit(&(Request) {REQUEST_SWEEP, MyDatabaseId});
}

void
ddl_hooks_install(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}

/* Executions that we did not insert ourselves come from a dump. */
Datum
stride_note_restored_executions(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("function must be called as a trigger")));
	if (shared != NULL && !store_is_running())
		post_on_commit(&(Request) {REQUEST_SWEEP, MyDatabaseId});
	return PointerGetDatum(NULL);
}
