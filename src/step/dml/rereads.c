/*
 * rereads.c
 *		Refusing a statement that reads what it writes.
 *
 * One statement never sees its own changes, but a range sees those of the
 * ranges before it.  Most such reads show in the statement.  Those of functions
 * show only as they run, and then fail the chunk before it commits.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "step/dml/split.h"

#define WHOLE_ROW "*"
#define REREAD_DETAIL "Later ranges would see the changes of earlier ones."

static ExecutorStart_hook_type next_executor_start;
static const DmlStatement *watched;
static CommandId watched_command;

/* Names, since a column's number differs between partitions. */
static List *
column_names_of(Oid table, const Bitmapset *columns)
{
	List	   *names = NIL;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		AttrNumber	column = (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber);

		names = lappend(names, column == 0 ? WHOLE_ROW : get_attname(table, column, false));
	}
	return names;
}

static Mention *
make_mention(const RangeTblEntry *entry, const RTEPermissionInfo *use)
{
	Mention    *mention = palloc0(sizeof(Mention));

	mention->table = entry->relid;
	mention->tables = entry->inh || entry->relkind == RELKIND_PARTITIONED_TABLE ?
		find_all_inheritors(entry->relid, AccessShareLock, NULL) : list_make1_oid(entry->relid);
	mention->read_columns = column_names_of(entry->relid, use->selectedCols);
	mention->assigned_columns = column_names_of(entry->relid, use->updatedCols);
	return mention;
}

static bool
is_table_entry(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
		entry->relkind != RELKIND_COMPOSITE_TYPE && rte_has_permissions(entry);
}

List *
find_mentions(Query *statement)
{
	List	   *mentions = NIL;

	foreach_ptr(Query, query, query_find((Node *) statement, T_Query))
	{
		for (int i = 0; i < list_length(query->rtable); i++)
		{
			RangeTblEntry *entry = list_nth(query->rtable, i);
			Mention    *mention;

			if (!is_table_entry(entry))
				continue;
			mention = make_mention(entry, getRTEPermissionInfo(query->rteperminfos, entry));
			mention->writer = query->resultRelation == i + 1 ? query : NULL;
			mentions = lappend(mentions, mention);
		}
	}
	return mentions;
}

/* Each is a table and all below it, so if they overlap, one holds the other's first. */
bool
tables_overlap(List *a, List *b)
{
	return list_member_oid(a, linitial_oid(b)) || list_member_oid(b, linitial_oid(a));
}

bool
columns_overlap(List *a, List *b)
{
	foreach_ptr(char, one, a)
	{
		foreach_ptr(char, other, b)
		{
			if (strcmp(one, other) == 0 || strcmp(one, WHOLE_ROW) == 0 || strcmp(other, WHOLE_ROW) == 0)
				return true;
		}
	}
	return false;
}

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

/*
 * Stable functions, inlined or not, read with the statement's own snapshot.
 * Volatile ones and triggers see its changes even if it is not split.
 */
static void
start_executor(QueryDesc *query, int flags)
{
	if (watched != NULL && query->snapshot != InvalidSnapshot)
	{
		if (query->sourceText == watched->text)
			watched_command = query->snapshot->curcid;
		foreach_ptr(RangeTblEntry, entry, query->snapshot->curcid == watched_command ?
					query->plannedstmt->rtable : NIL)
		{
			RTEPermissionInfo *use = is_table_entry(entry) ?
				getRTEPermissionInfo(query->plannedstmt->permInfos, entry) : NULL;

			if (use != NULL && use->requiredPerms == ACL_SELECT)
				check_function_read(make_mention(entry, use));
		}
	}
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
