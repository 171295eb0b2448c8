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
 * Servers share no snapshot, and a transaction commits on one before another.  So
 * only a lock on the row that was read keeps out a session that changes both it
 * and the row to be overwritten.
 */
void
check_remote_overwrites(const Footprint *footprint, const Reader *reader, bool passes_items, bool loads_data)
{
	foreach_ptr(TableUse, write, footprint_remote_overwrites(footprint))
	{
		if (!passes_items && write->copied_columns == NIL && !write->copies_values)
			continue;
		foreach_ptr(TableUse, read, footprint->uses)
		{
			if (is_unguarded_read(read) && !uses_overlap(read, write) && !(loads_data && is_readers_use(read)) &&
				!(read->user == USED_BY_READER && list_member_oid(reader->locked_tables, read->table)))
				ereport(ERROR,
						(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						 errmsg("cannot keep the step from overwriting changes to table \"%s\"", get_rel_name(write->table)),
						 errdetail("The step writes to another server, and cannot lock the rows of table \"%s\" that it depends on.",
								   get_rel_name(read->table)),
						 errhint("Store the values in a local table first, and copy them with a paging_reader.  Or, if nothing "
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
