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

#include "dml/split.h"

#define REREAD_DETAIL "Later ranges would see the changes of earlier ones."

static ExecutorStart_hook_type next_executor_start;
static const DmlStatement *watched;
static CommandId watched_command;

static int
count_overlapping(List *mentions, const Mention *mention)
{
	int			count = 0;

	foreach_ptr(Mention, other, mentions)
		count += tables_overlap(mention->tables, other->tables);
	return count;
}

void
check_rereads(const DmlStatement *statement)
{
	foreach_ptr(Mention, target, statement->mentions)
	{
		if (target->writer != NULL && count_overlapping(statement->mentions, target) > 1)
			refuse_split(psprintf("that reads its target \"%s\" a second time", get_rel_name(target->table)),
						 REREAD_DETAIL,
						 target->writer->commandType == CMD_INSERT ?
						 "To leave out rows that are there already, use ON CONFLICT DO NOTHING.  "
						 "Otherwise store the new rows in another table first, and insert them from there." :
						 STAGE_HINT);
	}
}

/*
 * A table that is read only as the source, row by row, is left out: a trigger
 * that writes it usually writes the row in hand, as INSTEAD OF triggers do.
 */
List *
find_lookups(const DmlStatement *statement, const Source *source)
{
	Query	   *query = source_query(source);
	List	   *ranged = ranks_rows(query) ? NIL : find_mentions(query);
	List	   *lookups = NIL;

	foreach_ptr(Mention, mention, statement->mentions)
	{
		if (mention->writer == NULL &&
			(count_overlapping(ranged, mention) == 0 || count_overlapping(statement->mentions, mention) > 1))
			lookups = lappend(lookups, mention);
	}
	return lookups;
}

/* The statement's own plan has the reads of inlined functions, among those that foreign_keys.c has allowed. */
static void
check_function_read(const Mention *read, bool is_in_own_plan)
{
	bool		is_allowed = is_in_own_plan && count_overlapping(watched->mentions, read) > 0;

	foreach_ptr(Mention, change, list_concat_copy(watched->mentions, is_allowed ? NIL : watched->cascades))
	{
		if (read_sees_change(read, change))
			refuse_split(psprintf("that calls a function that reads what it writes to \"%s\"",
								  get_rel_name(change->table)),
						 REREAD_DETAIL, STAGE_HINT);
	}
}

static void
check_function_write(const Mention *change)
{
	foreach_ptr(Mention, read, watched->lookups)
	{
		if (read_sees_change(read, change))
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
	const Statement *own = statement_of(query);
	bool		is_own = own != NULL && own->text == watched->text;

	if (is_own)
		watched_command = query->snapshot->curcid;
	foreach_ptr(RangeTblEntry, entry, query->plannedstmt->rtable)
	{
		RTEPermissionInfo *use;

		if (!is_table_entry(entry))
			continue;
		use = getRTEPermissionInfo(query->plannedstmt->permInfos, entry);
		if (use->requiredPerms == ACL_SELECT && query->snapshot->curcid == watched_command)
			check_function_read(make_mention(entry, use), is_own);
		else if (use->requiredPerms != ACL_SELECT && checks_writes)
			check_function_write(make_mention(entry, use));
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
