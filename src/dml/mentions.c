/*
 * mentions.c
 *		The tables that a statement names, and what it does with each.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "dml/split.h"
#include "query/analysis.h"

#define WHOLE_ROW "*"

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

static Bitmapset *
with_generated_columns(Oid id, const Bitmapset *assigned)
{
	Relation	table = relation_open(id, AccessShareLock);
	Bitmapset  *changed = bms_copy(assigned);

	for (AttrNumber column = 1; column <= RelationGetNumberOfAttributes(table); column++)
	{
		if (!TupleDescAttr(RelationGetDescr(table), column - 1)->attgenerated)
			continue;
		foreach_ptr(Var, input, generation_inputs((TableColumn) {id, column}))
		{
			if (bms_is_member(input->varattno - FirstLowInvalidHeapAttributeNumber, assigned))
				changed = bms_add_member(changed, column - FirstLowInvalidHeapAttributeNumber);
		}
	}
	relation_close(table, NoLock);
	return changed;
}

bool
is_table_entry(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
		entry->relkind != RELKIND_COMPOSITE_TYPE && rte_has_permissions(entry);
}

Mention *
make_mention(const RangeTblEntry *entry, const RTEPermissionInfo *use)
{
	Mention    *mention = palloc0(sizeof(Mention));

	mention->table = entry->relid;
	mention->tables = entry->inh || entry->relkind == RELKIND_PARTITIONED_TABLE ?
		find_all_inheritors(entry->relid, AccessShareLock, NULL) : list_make1_oid(entry->relid);
	mention->read_columns = column_names_of(entry->relid, use->selectedCols);
	mention->adds_or_deletes = (use->requiredPerms & (ACL_INSERT | ACL_DELETE)) != 0;
	if (!bms_is_empty(use->updatedCols))
		mention->assigned_columns = column_names_of(entry->relid,
													with_generated_columns(entry->relid, use->updatedCols));
	return mention;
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

/* Has a target of the statement a user's row trigger with all these TRIGGER_TYPE bits? */
bool
fires_row_trigger(const DmlStatement *statement, int type)
{
	bool		found = false;

	type |= TRIGGER_TYPE_ROW;
	foreach_ptr(Mention, target, statement->mentions)
	{
		for (int n = 0; target->writer != NULL && !found && n < list_length(target->tables); n++)
		{
			Relation	table = relation_open(list_nth_oid(target->tables, n), AccessShareLock);

			for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
				found |= !table->trigdesc->triggers[i].tgisinternal &&
					(table->trigdesc->triggers[i].tgtype & type) == type;
			relation_close(table, NoLock);
		}
	}
	return found;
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

bool
read_sees_change(const Mention *read, const Mention *change)
{
	return tables_overlap(read->tables, change->tables) &&
		(change->adds_or_deletes || columns_overlap(read->read_columns, change->assigned_columns));
}
