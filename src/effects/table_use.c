/*
 * table_use.c
 *		One place where a statement names a table, and what it does there.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "effects/table_use.h"
#include "query/analysis.h"
#include "query/assignments.h"
#include "query/tree.h"

/* The server's sets of columns are shifted, to make room for system columns. */
#define SET_MEMBER(column) ((column) - FirstLowInvalidHeapAttributeNumber)

static List *
names_of_columns(Oid table, const Bitmapset *columns)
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
			if (bms_is_member(SET_MEMBER(input->varattno), assigned))
				changed = bms_add_member(changed, SET_MEMBER(column));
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

TableUse *
table_use_create(const RangeTblEntry *entry, const RTEPermissionInfo *rights, TableUser user)
{
	TableUse   *use = palloc(sizeof(TableUse));

	*use = (TableUse) {
		.table = entry->relid,
		.ancestors = table_ancestors(entry->relid),
		.user = user,
		.is_target = entry->rellockmode == RowExclusiveLock,
		.inserts = (rights->requiredPerms & ACL_INSERT) != 0,
		.deletes = (rights->requiredPerms & ACL_DELETE) != 0,
		.is_locked = entry->rellockmode == RowShareLock,
		.read_columns = names_of_columns(entry->relid, rights->selectedCols),
		.replaced_columns = names_of_columns(entry->relid, rights->updatedCols),
		.read_numbers = bms_copy(rights->selectedCols),
		.assigned_numbers = bms_copy(rights->updatedCols),
	};
	if (use->replaced_columns != NIL)
		use->assigned_columns = names_of_columns(use->table, with_generated_columns(use->table, rights->updatedCols));
	return use;
}

/* The SET lists of a statement, as one. */
static List *
assignments_of(const Query *query)
{
	List	   *assignments = query->commandType == CMD_UPDATE ? list_copy(query->targetList) : NIL;

	if (query->onConflict != NULL)
		assignments = list_concat(assignments, query->onConflict->onConflictSet);
	foreach_ptr(MergeAction, action, query->mergeActionList)
	{
		if (action->commandType == CMD_UPDATE)
			assignments = list_concat(assignments, action->targetList);
	}
	return assignments;
}

/* In "SET (a, b) = (SELECT ...)", each column is a parameter that the subquery sets. */
static bool
depends_on_other_rows(const Query *query, Node *value)
{
	foreach_ptr(Var, column, query_find(value, T_Var))
	{
		if (column->varno != query->resultRelation)
			return true;
	}
	return query_find(value, T_SubLink) != NIL || query_find(value, T_Param) != NIL || may_read_unnamed_tables(list_make1(value));
}

/* "SET n = n + 1" keeps another session's change to n, where "SET n = 5" does not. */
static void
find_replaced_columns(TableUse *target)
{
	Bitmapset  *replaced = NULL;
	Bitmapset  *copied = NULL;

	foreach_ptr(TargetEntry, assignment, assignments_of(target->query))
	{
		if (assignment->resjunk || !bms_is_member(SET_MEMBER(assignment->resno), target->assigned_numbers) ||
			assignment_keeps_old_value(target->query, assignment))
			continue;
		replaced = bms_add_member(replaced, SET_MEMBER(assignment->resno));
		if (depends_on_other_rows(target->query, (Node *) assignment->expr))
			copied = bms_add_member(copied, SET_MEMBER(assignment->resno));
	}
	target->replaced_columns = names_of_columns(target->table, replaced);
	target->copied_columns = names_of_columns(target->table, copied);
}

List *
table_uses_of(Node *queries, TableUser user)
{
	List	   *uses = NIL;

	foreach_ptr(Query, query, query_find(queries, T_Query))
	{
		foreach_ptr(RangeTblEntry, entry, query->rtable)
		{
			TableUse   *use;

			if (!is_table_entry(entry))
				continue;
			use = table_use_create(entry, getRTEPermissionInfo(query->rteperminfos, entry), user);
			use->query = query;
			use->entry = entry;
			if (use->is_target)
				find_replaced_columns(use);
			uses = lappend(uses, use);
		}
	}
	return uses;
}

bool
use_covers_table(const TableUse *use, Oid table)
{
	return uses_overlap(use, &(TableUse) {table, table_ancestors(table)});
}

bool
uses_overlap(const TableUse *a, const TableUse *b)
{
	return a->table == b->table || list_member_oid(a->ancestors, b->table) || list_member_oid(b->ancestors, a->table);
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
read_sees_change(const TableUse *read, const TableUse *change)
{
	return uses_overlap(read, change) &&
		(change->inserts || change->deletes || columns_overlap(read->read_columns, change->assigned_columns));
}

bool
has_user_trigger(Oid id, int type)
{
	List	   *family = find_all_inheritors(id, AccessShareLock, NULL);
	bool		found = false;

	for (int n = 0; !found && n < list_length(family); n++)
	{
		Relation	table = relation_open(list_nth_oid(family, n), NoLock);

		for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
			found |= !table->trigdesc->triggers[i].tgisinternal && (table->trigdesc->triggers[i].tgtype & type) == type;
		relation_close(table, NoLock);
	}
	return found;
}
