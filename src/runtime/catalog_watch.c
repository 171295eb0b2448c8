/*
 * catalog_watch.c
 *		How the launcher learns of new databases and dropped roles.
 *
 * The session that creates a database or drops a role need not have loaded the
 * library, and cannot tell us.  But it invalidates every process's cache of
 * that catalog, and we can ask to hear of that.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "runtime/launcher.h"

static bool databases_changed = true;
static bool roles_changed;

static void
set_flag(Datum flag, int cache, uint32 hash)
{
	*(bool *) DatumGetPointer(flag) = true;
}

void
catalog_watch_init(void)
{
	CacheRegisterSyscacheCallback(DATABASEOID, set_flag, PointerGetDatum(&databases_changed));
	CacheRegisterSyscacheCallback(AUTHOID, set_flag, PointerGetDatum(&roles_changed));
}

static bool
take_flag(bool *flag)
{
	MemoryContext context = CurrentMemoryContext;
	bool		was_set;

	/* The start of a transaction takes in the invalidations. */
	StartTransactionCommand();
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
	was_set = *flag;
	*flag = false;
	return was_set;
}

List *
list_open_databases(void)
{
	MemoryContext context = CurrentMemoryContext;
	List	   *databases = NIL;
	Relation	catalog;
	TableScanDesc scan;
	HeapTuple	tuple;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext transaction = MemoryContextSwitchTo(context);

		if (database->datallowconn && !database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
	return databases;
}

List *
newly_open_databases(void)
{
	static List *known;
	List	   *before = known;
	List	   *opened;

	if (!take_flag(&databases_changed))
		return NIL;
	known = list_open_databases();
	opened = list_difference_oid(known, before);
	list_free(before);
	return opened;
}

bool
roles_may_have_changed(void)
{
	return take_flag(&roles_changed);
}
