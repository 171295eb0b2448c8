/*
 * rereads.c
 *		Refusing a statement that reads what it writes.
 *
 * One statement never sees its own changes, but a range sees those of the
 * ranges before it.  Most such reads show in the statement.  What functions and
 * triggers do shows only as they run, and then fails the chunk before it commits.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "step/dml/split.h"

#define REREAD_DETAIL "Later ranges would see the changes of earlier ones."

static ExecutorStart_hook_type next_executor_start;
static const DmlStatement *watched;
static CommandId watched_command;

void
check_rereads(const DmlStatement *statement)
{
	foreach_ptr(Mention, target, statement->mentions)
	{
		foreach_ptr(Mention, other, target->writer ? statement->mentions : NIL)
		{
			if (other != target && tables_overlap(target->tables, other->tables))
				refuse_split(psprintf("that reads its target \"%s\" a second time", get_rel_name(target->table)),
							 REREAD_DETAIL,
							 target->writer->commandType == CMD_INSERT ?
							 "To leave out rows that are there already, use ON CONFLICT DO NOTHING.  "
							 "Otherwise store the new rows in another table first, and insert them from there." :
							 STAGE_HINT);
		}
	}
}

/*
 * The tables behind the source are left out: a trigger that writes one of them
 * usually writes the row in hand, as an INSTEAD OF trigger does.
 */
List *
find_lookups(const DmlStatement *statement, const Source *source)
{
	List	   *ranged = find_mentions(source_query(source));
	List	   *lookups = NIL;

	foreach_ptr(Mention, mention, statement->mentions)
	{
		bool		is_lookup = mention->writer == NULL;

		foreach_ptr(Mention, other, ranged)
			is_lookup &= !tables_overlap(mention->tables, other->tables);
		if (is_lookup)
			lookups = lappend(lookups, mention);
	}
	return lookups;
}

static void
check_function_read(const Mention *read)
{
	foreach_ptr(Mention, target, watched->mentions)
	{
		if (target->writer != NULL && tables_overlap(target->tables, read->tables) &&
			(target->writer->commandType != CMD_UPDATE ||
			 columns_overlap(target->assigned_columns, read->read_columns)))
			refuse_split(psprintf("that calls a function that reads what it writes to \"%s\"",
								  get_rel_name(target->table)),
						 REREAD_DETAIL, STAGE_HINT);
	}
}

static void
check_function_write(const Mention *written, bool adds_or_deletes)
{
	foreach_ptr(Mention, read, watched->lookups)
	{
		if (tables_overlap(written->tables, read->tables) &&
			(adds_or_deletes || columns_overlap(written->assigned_columns, read->read_columns)))
			refuse_split(psprintf("that reads what its triggers or functions write to \"%s\"",
								  get_rel_name(read->table)),
						 REREAD_DETAIL, STAGE_HINT);
	}
}

/*
 * Stable functions, inlined or not, read with the statement's own snapshot.
 * Volatile ones and triggers see its changes even if it is not split, but it
 * would not have seen theirs.
 */
static void
check_starting_query(const QueryDesc *query)
{
	/* Only a foreign key's action runs in this mode, and foreign_keys.c has judged it. */
	bool		checks_writes = watched->lookups != NIL && !InNoForceRLSOperation();

	if (query->sourceText == watched->text)
		watched_command = query->snapshot->curcid;
	foreach_ptr(RangeTblEntry, entry, query->plannedstmt->rtable)
	{
		RTEPermissionInfo *use;

		if (!is_table_entry(entry))
			continue;
		use = getRTEPermissionInfo(query->plannedstmt->permInfos, entry);
		if (use->requiredPerms == ACL_SELECT && query->snapshot->curcid == watched_command)
			check_function_read(make_mention(entry, use));
		else if (use->requiredPerms != ACL_SELECT && checks_writes)
			check_function_write(make_mention(entry, use), (use->requiredPerms & (ACL_INSERT | ACL_DELETE)) != 0);
	}
}

static void
start_executor(QueryDesc *query, int flags)
{
	if (watched != NULL && query->snapshot != InvalidSnapshot)
		check_starting_query(query);
	next_executor_start(query, flags);
}

/* Checks all that runs from now on, until it is called with NULL. */
void
watch_rereads(const DmlStatement *statement)
{
	if (next_executor_start == NULL)
	{
		next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = start_executor;
	}
	watched = statement;
	watched_command = InvalidCommandId;
}
