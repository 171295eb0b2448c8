/*
 * open_transactions.c
 *		The transactions that are open in this database, prepared ones included.
 *
 * A transaction keeps its virtual id in pg_locks when it is prepared, and holds
 * its locks until after its commit has become visible.
 */
#include "postgres.h"

#include "utils/backend_status.h"

#include "repository/open_transactions.h"
#include "repository/store.h"

#define THIS_DATABASE "(SELECT oid FROM pg_database WHERE datname = current_database())"

#define TRANSACTIONS_WHERE(condition) \
	"SELECT l.virtualtransaction AS virtual_id, min(l.pid) AS pid, min(a.xact_start) AS start," \
	"  min(l.transactionid::text) AS xid " \
	"FROM pg_locks l LEFT JOIN pg_stat_get_activity(NULL) a ON a.pid = l.pid " \
	"WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid() " \
	"GROUP BY 1 HAVING bool_or(" condition ") ORDER BY 3 NULLS FIRST"

#define IS_WRITE_LOCK "l.mode = 'RowExclusiveLock' AND l.relation = ANY ($1) AND l.database = " THIS_DATABASE

static StoreArg
arg_oids(List *oids)
{
	ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);

	for (int i = 0; i < list_length(oids); i++)
		accumArrayResult(array, ObjectIdGetDatum(list_nth_oid(oids, i)), false, OIDOID, CurrentMemoryContext);
	return arg_array(array);
}

static List *
look_up(const char *sql, StoreArg arg)
{
	List	   *transactions = NIL;
	Rows	   *rows;

	pgstat_clear_backend_activity_snapshot();
	rows = store_run(sql, &arg, 1);
	for (uint64 row = 0; row < rows->count; row++)
	{
		OpenTransaction *open = palloc(sizeof(OpenTransaction));

		*open = (OpenTransaction) {
			row_text(rows, row, "virtual_id"), (int) row_int(rows, row, "pid"), row_text(rows, row, "xid"),
			row_int(rows, row, "start") != 0 ? row_int(rows, row, "start") : DT_NOBEGIN
		};
		transactions = lappend(transactions, open);
	}
	return transactions;
}

List *
transactions_writing(List *relations)
{
	return look_up(TRANSACTIONS_WHERE(IS_WRITE_LOCK), arg_oids(relations));
}

/* A session shows no start if it has track_activities off, or had when it began. */
List *
transactions_of_unknown_start(List *tables)
{
	return look_up(TRANSACTIONS_WHERE("l.pid IS NULL AND " IS_WRITE_LOCK " OR l.locktype = 'virtualxid'"
									  " AND a.state IN ('disabled', 'idle in transaction') AND a.xact_start IS NULL"
									  " AND a.datid = " THIS_DATABASE),
				   arg_oids(tables));
}

List *
transactions_still_open(List *transactions)
{
	ArrayBuildState *ids = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	foreach_ptr(OpenTransaction, open, transactions)
		accumArrayResult(ids, CStringGetTextDatum(open->virtual_id), false, TEXTOID, CurrentMemoryContext);
	return look_up(TRANSACTIONS_WHERE("l.virtualtransaction = ANY ($1)"), arg_array(ids));
}

static int
compare_starts(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((OpenTransaction *) lfirst(a))->start, ((OpenTransaction *) lfirst(b))->start);
}

/*
 * now() is the time at which a transaction's first message was read, and the
 * server shows it only a moment later.  So a session that is not asleep counts
 * from its last change of state, and one between two transactions of a message
 * from the start of that message.  A session may also show its start and fall
 * asleep between the reading of its state and that of its wait event, so we
 * look twice.  A vacuum writes no rows, and nor does a session that sleeps in
 * stride.wait().
 */
List *
transactions_by_start(void)
{
	const char *sql =
		"SELECT NULL::text AS virtual_id, NULL::text AS xid, a.pid,"
		"  coalesce(a.xact_start, CASE WHEN a.state = 'active' THEN a.query_start ELSE a.state_change END) AS start "
		"FROM pg_stat_get_activity(NULL) a "
		"WHERE a.datid = " THIS_DATABASE " AND a.pid <> pg_backend_pid() AND a.state IS DISTINCT FROM 'disabled'"
		"  AND coalesce(a.backend_type, '') NOT IN ('autovacuum worker', 'parallel worker', 'walsender')"
		"  AND (a.xact_start IS NOT NULL"
		"    OR a.state = 'active' AND a.backend_type = 'client backend' AND a.wait_event_type <> 'Extension'"
		"    OR coalesce(a.wait_event_type, '') NOT IN ('Client', 'Activity', 'Extension', 'IPC', 'Timeout'))"
		"  AND a.pid NOT IN (SELECT pid FROM pg_stat_get_progress_info($1))";
	List	   *transactions = look_up(sql, arg_text("VACUUM"));

	transactions = list_concat(transactions, look_up(sql, arg_text("VACUUM")));
	list_sort(transactions, compare_starts);
	return transactions;
}
