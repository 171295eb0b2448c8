/*
 * foreign_keys.c
 *		What a statement sets off through the foreign keys that refer to its target.
 *
 * Their actions and checks come at the end of a statement, and so now at the
 * end of each chunk.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "dml/foreign_keys.h"
#include "dml/shape.h"
#include "query/analysis.h"
#include "query/tree.h"

typedef struct ForeignKey
{
	Oid			id;
	char	   *name;
	Oid			table;
	List	   *columns;		/* names */
	Oid			referenced_table;
	List	   *referenced_columns;
	char		on_delete;
	char		on_update;
} ForeignKey;

/* What a foreign key does to the rows that refer to changed ones. */
typedef struct KeyAction
{
	const ForeignKey *key;
	bool		is_on_delete;
	TableUse	change;
} KeyAction;

/* Counts the conditions that equate two columns, other than those under an OR. */
typedef struct JoinSearch
{
	TableColumn ends[2];
	List	   *queries;		/* innermost first */
	int			found;
} JoinSearch;

static ForeignKey *
load_foreign_key(Oid id)
{
	HeapTuple	tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(id));
	ForeignKey *key = palloc(sizeof(ForeignKey));
	Form_pg_constraint form;
	AttrNumber	columns[INDEX_MAX_KEYS];
	AttrNumber	referenced[INDEX_MAX_KEYS];
	int			count;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", id);
	form = (Form_pg_constraint) GETSTRUCT(tuple);
	DeconstructFkConstraintRow(tuple, &count, columns, referenced, NULL, NULL, NULL, NULL, NULL);
	*key = (ForeignKey) {id, pstrdup(NameStr(form->conname)), form->conrelid, NIL,
		form->confrelid, NIL, form->confdeltype, form->confupdtype};
	ReleaseSysCache(tuple);

	for (int i = 0; i < count; i++)
	{
		key->columns = lappend(key->columns, get_attname(key->table, columns[i], false));
		key->referenced_columns = lappend(key->referenced_columns,
										  get_attname(key->referenced_table, referenced[i], false));
	}
	return key;
}

/* Found by the one trigger for DELETE that each has on the table it refers to. */
static List *
foreign_keys_to(Oid referenced)
{
	List	   *tables = find_all_inheritors(referenced, NoLock, NULL);
	List	   *keys = NIL;

	for (int n = 0; n < list_length(tables); n++)
	{
		Relation	table = try_relation_open(list_nth_oid(tables, n), AccessShareLock);

		if (table == NULL)
			continue;
		for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
		{
			const Trigger *trigger = &table->trigdesc->triggers[i];

			if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK &&
				TRIGGER_FOR_DELETE(trigger->tgtype) && (n == 0 || !trigger->tgisclone))
				keys = lappend(keys, load_foreign_key(trigger->tgconstraint));
		}
		relation_close(table, AccessShareLock);
	}
	return keys;
}

/* "subquery" is that of the IN whose test this is, or NULL. */
static bool
is_join_end(const JoinSearch *search, Node *operand, Query *subquery, int end)
{
	Query	   *query = subquery;
	TableColumn origin;

	operand = copyObject(strip_lossless_casts(operand));
	if (IsA(operand, Param) && ((Param *) operand)->paramkind == PARAM_SUBLINK)
		operand = (Node *) get_tle_by_resno(query->targetList, (AttrNumber) ((Param *) operand)->paramid)->expr;
	else if (IsA(operand, Var))
	{
		Var		   *column = (Var *) operand;

		query = list_nth(search->queries, (int) column->varlevelsup);
		subquery = rt_fetch(column->varno, query->rtable)->subquery;
		column->varlevelsup = 0;
	}
	else
		return false;
	return trace_to_table_column(query, operand, &origin) && !ranks_rows(subquery) &&
		origin.table == search->ends[end].table && origin.column == search->ends[end].column;
}

static void
count_tests(JoinSearch *search, List *tests, Query *subquery)
{
	foreach_ptr(OpExpr, test, tests)
	{
		for (int end = 0; IsA(test, OpExpr) && get_mergejoin_opfamilies(test->opno) != NIL && end < 2; end++)
			search->found += is_join_end(search, linitial(test->args), subquery, end) &&
				is_join_end(search, lsecond(test->args), subquery, 1 - end);
	}
}

static bool
count_joins(Node *node, JoinSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		search->queries = lcons(node, search->queries);
		count_tests(search, join_tests((Query *) node), NULL);
		query_tree_walker((Query *) node, count_joins, search, QTW_IGNORE_JOINALIASES);
		search->queries = list_delete_first(search->queries);
		return false;
	}
	if (IsA(node, JoinExpr))
		count_tests(search, conjuncts_of(((JoinExpr *) node)->quals), NULL);
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == ANY_SUBLINK)
		count_tests(search, conjuncts_of(((SubLink *) node)->testexpr), (Query *) ((SubLink *) node)->subselect);
	return expression_tree_walker(node, count_joins, search);
}

/* If each mention of the table is joined by the foreign key, a chunk reads only rows that no other chunk changes. */
static bool
is_joined_along(Query *query, const ForeignKey *key, int times)
{
	for (int i = 0; i < list_length(key->columns); i++)
	{
		JoinSearch	search = {.ends = {
			{key->table, get_attnum(key->table, list_nth(key->columns, i))},
			{key->referenced_table, get_attnum(key->referenced_table, list_nth(key->referenced_columns, i))}
		}};

		count_joins((Node *) query, &search);
		if (search.found < times)
			return false;
	}
	return true;
}

static bool
is_followed(List *actions, const ForeignKey *key, bool is_on_delete)
{
	foreach_ptr(KeyAction, action, actions)
	{
		if (action->key->id == key->id && action->is_on_delete == is_on_delete)
			return true;
	}
	return false;
}

/* Appends the KeyActions that deleting rows of a table, or assigning some of its columns, sets off. */
static List *
follow_change(List *actions, Oid table, bool deletes, List *assigned)
{
	foreach_ptr(ForeignKey, key, foreign_keys_to(table))
	{
		char		kind = deletes ? key->on_delete : key->on_update;
		bool		deletes_more = deletes && kind == FKCONSTR_ACTION_CASCADE;
		KeyAction  *action;

		if (kind == FKCONSTR_ACTION_NOACTION || kind == FKCONSTR_ACTION_RESTRICT || is_followed(actions, key, deletes) ||
			!(deletes || columns_overlap(assigned, key->referenced_columns)))
			continue;
		action = palloc(sizeof(KeyAction));
		*action = (KeyAction) {key, deletes, {key->table, table_ancestors(key->table), USED_BY_FOREIGN_KEY,
		.is_target = true, .deletes = deletes_more, .assigned_columns = deletes_more ? NIL : key->columns}};
		actions = follow_change(lappend(actions, action), key->table, deletes_more, key->columns);
	}
	return actions;
}

static List *
find_actions(const DmlStatement *statement)
{
	List	   *actions = NIL;

	foreach_ptr(TableUse, use, statement->uses)
	{
		if (use->deletes)
			actions = follow_change(actions, use->table, true, NIL);
		if (use->assigned_columns != NIL)
			actions = follow_change(actions, use->table, false, use->assigned_columns);
	}
	return actions;
}

List *
foreign_key_changes(const DmlStatement *statement)
{
	List	   *changes = NIL;

	foreach_ptr(KeyAction, action, find_actions(statement))
		changes = lappend(changes, &action->change);
	return changes;
}

static bool
action_is_seen(const DmlStatement *statement, const KeyAction *action)
{
	int			reads = 0;

	foreach_ptr(TableUse, use, statement->uses)
	{
		if (!read_sees_change(use, &action->change))
			continue;

		/* If the action deletes a row that the statement would have deleted later, only RETURNING can tell. */
		if (!use->is_target)
			reads++;
		else if (!action->change.deletes || use->query->commandType != CMD_DELETE || use->query->returningList != NIL)
			return true;
	}
	return reads > 0 && !is_joined_along(statement->rewritten, action->key, reads);
}

const char *
foreign_key_obstacle(const DmlStatement *statement)
{
	foreach_ptr(KeyAction, action, find_actions(statement))
	{
		if (action_is_seen(statement, action))
			return psprintf("that reads what it changes through foreign key \"%s\"", action->key->name);
	}
	return NULL;
}

bool
foreign_key_updates_target(const DmlStatement *statement, Oid target)
{
	foreach_ptr(TableUse, change, foreign_key_changes(statement))
	{
		foreach_ptr(TableUse, use, use_covers_table(change, target) ? statement->uses : NIL)
		{
			if (uses_overlap(use, change) && (columns_overlap(use->read_columns, change->assigned_columns) ||
											  columns_overlap(use->assigned_columns, change->assigned_columns)))
				return true;
		}
	}
	return false;
}

static void
warn_of_self_references(const TableUse *target)
{
	foreach_ptr(ForeignKey, key, foreign_keys_to(target->table))
	{
		bool		is_checked = key->on_delete == FKCONSTR_ACTION_NOACTION ||
			key->on_delete == FKCONSTR_ACTION_RESTRICT;

		if (use_covers_table(target, key->table) &&
			(target->inserts || (target->deletes && is_checked) ||
			 columns_overlap(target->assigned_columns, key->referenced_columns)))
			ereport(WARNING,
					(errmsg("table \"%s\" refers to itself, through foreign key \"%s\"",
							get_rel_name(target->table), key->name),
					 errdetail("The foreign key is checked after each chunk, and fails if a row "
							   "depends on a change that a later chunk makes."),
					 errhint("Use one worker, and a key in whose order parents are inserted first or "
							 "deleted last, such as \"id DESC\" for a DELETE.")));
	}
}

void
warn_of_foreign_keys(const DmlStatement *statement)
{
	foreach_ptr(KeyAction, action, find_actions(statement))
		ereport(WARNING,
				(action->change.deletes ?
				 errmsg("statement also deletes rows of \"%s\", through foreign key \"%s\"",
						get_rel_name(action->key->table), action->key->name) :
				 errmsg("statement also changes rows of \"%s\", through foreign key \"%s\"",
						get_rel_name(action->key->table), action->key->name),
				 errdetail("They are not counted, and each goes in the transaction of the row it refers to.")));
	foreach_ptr(TableUse, use, statement->uses)
	{
		if (use->is_target)
			warn_of_self_references(use);
	}
}
