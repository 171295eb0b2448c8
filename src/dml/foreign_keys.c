/*
 * foreign_keys.c
 *		What a statement sets off through the foreign keys that refer to its target.
 *
 * Their actions and checks come at the end of a statement, and so now at the
 * end of each range.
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

#include "dml/split.h"
#include "query/analysis.h"

typedef struct ForeignKey
{
	Oid			id;
	char	   *name;
	Oid			table;
	List	   *tables;			/* it and its partitions */
	List	   *columns;		/* names */
	Oid			referenced_table;
	List	   *referenced_columns;
	char		on_delete;
	char		on_update;
} ForeignKey;

typedef struct CascadeCheck
{
	const Split *split;
	bool		report;
	List	   *deleted_through;	/* OIDs of the foreign keys already followed */
	List	   *updated_through;
} CascadeCheck;

/* Counts the tests that equate two columns, and that no row can pass by. */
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
	*key = (ForeignKey) {id, pstrdup(NameStr(form->conname)), form->conrelid, NIL, NIL,
		form->confrelid, NIL, form->confdeltype, form->confupdtype};
	ReleaseSysCache(tuple);

	key->tables = find_all_inheritors(key->table, NoLock, NULL);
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
foreign_keys_to(List *tables)
{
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

/* Rows reached only along the foreign key belong to the range that changes them. */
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

static void
check_action_is_unseen(const Split *split, const ForeignKey *key, bool deletes)
{
	List	   *key_columns = NIL;
	int			reads = 0;
	bool		is_seen = false;

	foreach_ptr(KeyPart, part, split->key)
		key_columns = lappend(key_columns, get_attname(split->source->entry->relid, part->column, false));

	foreach_ptr(Mention, mention, split->statement->mentions)
	{
		bool		reads_change = deletes || columns_overlap(key->columns, mention->read_columns) ||
			(mention->table == split->source->entry->relid && columns_overlap(key->columns, key_columns));

		if (!reads_change || !tables_overlap(key->tables, mention->tables))
			continue;

		/* A row that is gone early is missed only by what would have kept or returned it. */
		if (mention->writer == NULL)
			reads++;
		else if (!deletes || mention->writer->commandType != CMD_DELETE || mention->writer->returningList != NIL)
			is_seen = true;
	}
	if (is_seen || (reads > 0 && !is_joined_along(split->statement->rewritten, key, reads)))
		refuse_split(psprintf("that reads what it changes through foreign key \"%s\"", key->name),
					 psprintf("The foreign key would change \"%s\" after each range, and later ranges would see that.",
							  get_rel_name(key->table)),
					 "Store the keys of the rows to change in a table first, and join that.");
}

static void
report_action(const ForeignKey *key, bool deletes)
{
	ereport(WARNING,
			(deletes ?
			 errmsg("statement also deletes rows of \"%s\", through foreign key \"%s\"",
					get_rel_name(key->table), key->name) :
			 errmsg("statement also changes rows of \"%s\", through foreign key \"%s\"",
					get_rel_name(key->table), key->name),
			 errdetail("They are not counted, and each goes in the transaction of the row it refers to.")));
}

/* Functions may read what the action changes, which shows only as they run. */
static void
note_cascade(DmlStatement *statement, const ForeignKey *key, bool deletes)
{
	Mention    *change = palloc(sizeof(Mention));

	*change = (Mention) {key->table, key->tables, .assigned_columns = key->columns, .adds_or_deletes = deletes};
	statement->cascades = lappend(statement->cascades, change);
}

/* Follows the actions that deleting rows of these tables, or assigning these columns, sets off. */
static void
follow_change(CascadeCheck *check, List *tables, bool deletes, List *assigned)
{
	foreach_ptr(ForeignKey, key, foreign_keys_to(tables))
	{
		List	  **followed = deletes ? &check->deleted_through : &check->updated_through;
		char		action = deletes ? key->on_delete : key->on_update;
		bool		deletes_more = deletes && action == FKCONSTR_ACTION_CASCADE;

		if (action == FKCONSTR_ACTION_NOACTION || action == FKCONSTR_ACTION_RESTRICT ||
			list_member_oid(*followed, key->id) ||
			!(deletes || columns_overlap(assigned, key->referenced_columns)))
			continue;
		*followed = lappend_oid(*followed, key->id);
		check_action_is_unseen(check->split, key, deletes_more);
		note_cascade(check->split->statement, key, deletes_more);
		if (check->report)
			report_action(key, deletes_more);
		follow_change(check, key->tables, deletes_more, key->columns);
	}
}

static bool
has_action(const Query *query, CmdType command)
{
	foreach_ptr(MergeAction, action, query->mergeActionList)
	{
		if (action->commandType == command)
			return true;
	}
	return query->commandType == command;
}

static void
report_self_references(const Mention *target)
{
	foreach_ptr(ForeignKey, key, foreign_keys_to(target->tables))
	{
		bool		is_checked = key->on_delete == FKCONSTR_ACTION_NOACTION ||
			key->on_delete == FKCONSTR_ACTION_RESTRICT;

		if (tables_overlap(key->tables, target->tables) &&
			(has_action(target->writer, CMD_INSERT) ||
			 (has_action(target->writer, CMD_DELETE) && is_checked) ||
			 columns_overlap(target->assigned_columns, key->referenced_columns)))
			ereport(WARNING,
					(errmsg("table \"%s\" refers to itself, through foreign key \"%s\"",
							get_rel_name(target->table), key->name),
					 errdetail("The foreign key is checked after each range, and fails if a row "
							   "depends on a change that a later range makes."),
					 errhint("Use one worker, and a key in whose order parents are inserted first or "
							 "deleted last, such as \"id DESC\" for a DELETE.")));
	}
}

void
check_foreign_keys(const Split *split, bool report)
{
	CascadeCheck check = {split, report, NIL, NIL};

	foreach_ptr(Mention, target, split->statement->mentions)
	{
		if (target->writer == NULL)
			continue;
		if (has_action(target->writer, CMD_DELETE))
			follow_change(&check, target->tables, true, NIL);
		if (target->assigned_columns != NIL)
			follow_change(&check, target->tables, false, target->assigned_columns);
		if (report)
			report_self_references(target);
	}
}
