/*
 * isolation.c
 *		How a step's chunks keep from overwriting a change that they have not seen.
 *
 * Under read committed, a value that is read by one statement and written by
 * another replaces whatever was committed in between.  A statement's reading of
 * its own target is safe, since the server checks a changed row again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "effects/isolation.h"

static bool
is_unguarded_read(const TableUse *use)
{
	return !use->is_target && !use->is_locked && use->user != USED_OUTSIDE_CHUNKS &&
		use->user != USED_TO_FIND_ROWS && use->user != USED_BY_FOREIGN_KEY && use->user != USED_BY_LISTENER;
}

/*
 * Could repeatable read give another result than row locks?  Functions, triggers
 * and foreign keys may count on seeing what was committed while they waited for
 * a lock.  So may a statement that uses other rows than the locked ones: the
 * application may change those under the same locks.
 */
static bool
counts_on_read_committed(const Footprint *footprint, List *locked)
{
	foreach_ptr(TableUse, use, footprint->uses)
	{
		if (use->user == USED_BY_READERS_FUNCTION || use->user == USED_BY_FUNCTION ||
			use->user == USED_BY_FOREIGN_KEY ||
			((use->user == USED_BY_STATEMENT || use->user == USED_BY_READER) &&
			 (use_overwrites(use) || !use->is_target) && !list_member_oid(locked, use->table)))
			return true;
	}
	return footprint->calls_unknown_code || footprint->writes_remotely;
}

/*
 * A value from one table may be written over a row of another, such as a sum
 * over its parent, while another session changes both.  What a function writes
 * does not show, so it is suspected of that only if it reads what the step
 * changes.  For the rows of another server, see check_remote_overwrites().
 */
static bool
feeds_other_overwrite(const Footprint *footprint, const TableUse *read, List *locked)
{
	foreach_ptr(TableUse, write, footprint->writes_remotely ? NIL : footprint->uses)
	{
		if (write->replaced_columns != NIL && !list_member_oid(locked, write->table) &&
			(write->user == USED_BY_FUNCTION ? read->user == USED_BY_FUNCTION && footprint_changes_read(footprint, read) :
			 write->user == USED_BY_STATEMENT && write->query != NULL))
			return true;
	}
	return false;
}

/*
 * Any value of an item may decide what a function overwrites, or which rows a
 * writer deletes.  A trigger's own lookups are not part of an item.
 */
static bool
feeds_unchecked_overwrite(const Footprint *footprint, const TableUse *read)
{
	return (read->user != USED_BY_FUNCTION || footprint->calls_reading_code) && !footprint->writes_remotely &&
		footprint_needs_current_items(footprint);
}

ChunkIsolation
choose_isolation(const Footprint *footprint, const Reader *reader, bool passes_items)
{
	List	   *locked = reader->locked_tables;
	ChunkIsolation isolation = {locked != NIL ? PROTECT_BY_LOCKS : PROTECT_NOTHING};
	bool		has_met_source = false;

	foreach_ptr(TableUse, read, footprint->uses)
	{
		if (!is_unguarded_read(read) || (is_readers_use(read) && reader->reads_once) ||
			(read->user == USED_BY_READER && list_member_oid(locked, read->table)))
			continue;
		if (footprint_overwrites(footprint, read->table) || feeds_other_overwrite(footprint, read, locked) ||
			(passes_items && feeds_unchecked_overwrite(footprint, read)))
			isolation.protection = PROTECT_BY_SNAPSHOT;
		if (read->user == USED_BY_READER && read->table == reader->source && !has_met_source)
			has_met_source = true;
		else if (footprint_changes_read(footprint, read))
			isolation.needs_turns = true;
	}
	if (reader->needs_snapshot)
		isolation.protection = PROTECT_BY_SNAPSHOT;
	isolation.may_try_snapshot = isolation.protection == PROTECT_BY_LOCKS &&
		!counts_on_read_committed(footprint, locked);
	return isolation;
}

/*
 * What a reader takes from a queue is data to load.  A trigger's own lookups have no
 * part in a statement's values, and it gets a dml step's rows when they are locked.
 */
static bool
may_feed_write(const Footprint *footprint, const TableUse *read, const TableUse *write, bool passes_items)
{
	if (read->user == USED_BY_READERS_FUNCTION)
		return !footprint_reader_writes(footprint);
	if (write->user == USED_BY_FUNCTION)
		return passes_items || (read->user == USED_BY_FUNCTION && write->copies_values);
	return (passes_items || write->copied_columns != NIL) && (read->user != USED_BY_FUNCTION || footprint->calls_reading_code);
}

/*
 * Servers share no snapshot, and a transaction commits on one before another.  So a
 * session that changes both the row that was read and the one to be overwritten is
 * kept out only by a lock: on the first, or on the second before the first is read.
 */
void
check_remote_overwrites(const Footprint *footprint, const Reader *reader, Protection protection, bool passes_items,
						bool loads_data)
{
	List	   *locked = reader->reads_once ? NIL : reader->locked_tables;

	foreach_ptr(TableUse, write, footprint_remote_overwrites(footprint, protection == PROTECT_BY_LOCKS ? locked : NIL))
	{
		foreach_ptr(TableUse, read, footprint->uses)
		{
			if (is_unguarded_read(read) && !uses_overlap(read, write) && may_feed_write(footprint, read, write, passes_items) &&
				!(loads_data && is_readers_use(read)) && !(read->user == USED_BY_READER && list_member_oid(locked, read->table)))
				ereport(ERROR,
						(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						 errmsg("cannot keep the step from overwriting changes to table \"%s\"", get_rel_name(write->table)),
						 errdetail("The step writes to another server, and cannot lock the rows of table \"%s\" that it depends on.",
								   get_rel_name(read->table)),
						 errhint("Store the values in a table that the job's owner may update, and read just that table.  Or, if nothing "
								 "else changes both tables while the step runs, give it isolation => 'read committed'.")));
		}
	}
}

static bool
was_altered_since_snapshot(Oid table)
{
	HeapTuple	row = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	TransactionId altered_by;

	if (!HeapTupleIsValid(row))
		return false;
	altered_by = HeapTupleHeaderGetXmin(row->t_data);
	ReleaseSysCache(row);
	return XidInMVCCSnapshot(altered_by, GetTransactionSnapshot()) && !TransactionIdIsCurrentTransactionId(altered_by);
}

/*
 * A table that ALTER TABLE or TRUNCATE replaced between the snapshot and the
 * lock looks empty, and its rows would be passed over.
 */
void
check_tables_unaltered(const Footprint *footprint, List *locked)
{
	List	   *tables = NIL;
	ListCell   *named;
	ListCell   *member;

	foreach_ptr(TableUse, use, footprint->uses)
	{
		if (use->user != USED_OUTSIDE_CHUNKS && !list_member_oid(locked, use->table) &&
			SearchSysCacheExists1(RELOID, ObjectIdGetDatum(use->table)))
			tables = list_append_unique_oid(tables, use->table);
	}
	foreach(named, tables)
	{
		foreach(member, find_all_inheritors(lfirst_oid(named), NoLock, NULL))
			if (was_altered_since_snapshot(lfirst_oid(member)))
				ereport(ERROR,
						(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						 errmsg("table \"%s\" was altered concurrently", get_rel_name(lfirst_oid(member))),
						 errhint("The chunk might succeed if retried.")));
	}
}
