/*
 * sql.c
 *		Runs the user's statements over the relation "items".
 */
#include "postgres.h"

#include "base/json.h"
#include "pg_stride.h"
#include "query/script.h"
#include "query/tree.h"
#include "writer/kinds.h"

typedef struct SqlWriter
{
	Writer		base;
	Script	   *script;

	/* For a lone UPDATE ... FROM items: a copy that returns the items it applied. */
	Statement  *checked_update;
} SqlWriter;

/* The FROM entry of "items", if each updated row comes from one item: it is named once, and no outer join can null it. */
static Node **
find_driving_items(UpdateStmt *update)
{
	Node	  **found = NULL;
	int			mentions = 0;

	foreach_ptr(Node, relation, tree_find((Node *) update, T_RangeVar))
		mentions += is_items_relation(relation);
	foreach_ptr(JoinExpr, join, tree_find((Node *) update, T_JoinExpr))
	{
		if (join->alias != NULL || join->isNatural ||
			(join->jointype != JOIN_INNER &&
			 (join->jointype != JOIN_LEFT || is_items_relation(join->rarg))))
			return NULL;
	}
	foreach_ptr(NodePtr, place, tree_from_entries(update->fromClause))
	{
		if (is_items_relation(*place))
			found = place;
	}
	return mentions == 1 ? found : NULL;
}

static Statement *
build_checked_update(const Script *script)
{
	RawStmt    *tree = copyObject(linitial_node(RawStmt, script->trees));
	UpdateStmt *update = (UpdateStmt *) tree->stmt;
	JoinExpr   *numbered = makeNode(JoinExpr);
	Node	  **place;
	Alias	   *alias;
	List	   *entries;

	if (list_length(script->trees) != 1 || !IsA(update, UpdateStmt) ||
		(place = find_driving_items(update)) == NULL || relation_has_rules(update->relation))
		return NULL;

	alias = ((RangeVar *) *place)->alias;
	entries = make_items_from(script->items, ITEMS_RELATION);
	if (alias != NULL)
		lsecond_node(RangeSubselect, entries)->alias = alias;
	numbered->jointype = JOIN_INNER;
	numbered->larg = linitial(entries);
	numbered->rarg = lsecond(entries);
	*place = (Node *) numbered;
	set_returning_list(update, lcons(make_target(make_item_index(), NULL), returning_list(update)));
	provide_items_relation((Node *) update, script->items);
	return statement_create((Node *) tree, script->text, script->bindings, 0);
}

/* Statements after a utility statement may depend on it, and are left for later. */
static void
list_known_statements(SqlWriter *writer)
{
	for (int i = 0; !writer->base.is_opaque && i < list_length(writer->script->trees); i++)
	{
		Statement  *statement = script_statement(writer->script, i);

		writer->base.statements = lappend(writer->base.statements, statement);
		writer->base.is_opaque = !is_dml_or_query(statement->raw->stmt);
	}
}

static Writer *
sql_writer_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items)
{
	SqlWriter  *writer = palloc0(sizeof(SqlWriter));

	writer->base.methods = &sql_writer_methods;
	writer->script = script_create(json_required_text(definition, "sql"), environment->params,
								   items, 0);
	writer->base.rejects_cleanly = list_length(writer->script->trees) == 1;
	if (json_bool(definition, "assert_updates", true))
		writer->checked_update = build_checked_update(writer->script);

	if (writer->checked_update != NULL)
		writer->base.statements = list_make1(writer->checked_update);
	else if (json_bool(definition, "assert_updates", false))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot assert updates for this writer"),
				 errhint("It must be one UPDATE ... FROM items, on a table without rules.")));
	else
		list_known_statements(writer);
	return &writer->base;
}

static bool
note_applied(TupleTableSlot *row, void *applied)
{
	bool		isnull;
	Datum		index = slot_getattr(row, 1, &isnull);

	if (!isnull)
		((bool *) applied)[DatumGetInt32(index)] = true;
	return true;
}

static uint64
run_checked_update(SqlWriter *writer, ItemList *items)
{
	bool	   *applied = palloc0(items->count * sizeof(bool));
	uint64		affected = statement_run_on(writer->checked_update, items, note_applied, applied);

	for (int i = 0; i < items->count; i++)
		if (!applied[i])
			reject_item(items->item_errors, items->items[i].ordinal, PHASE_WRITE,
						error_create(ERRCODE_STRIDE_ITEM_NOT_APPLIED,
									 "item was not applied by the writer's UPDATE",
									 psprintf("Item %s matched no row, or a row that another item changed.",
											  item_to_string(items->desc, &items->items[i])),
									 "If that is expected, set assert_updates => false."));
	pfree(applied);
	return affected;
}

static uint64
sql_writer_write(Writer *base, ItemList *items)
{
	SqlWriter  *writer = (SqlWriter *) base;

	if (writer->checked_update != NULL)
		return run_checked_update(writer, items);
	return script_run(writer->script, items).rows_changed;
}

const WriterMethods sql_writer_methods = {
	.kind = "sql_writer",
	.open = sql_writer_open,
	.write = sql_writer_write,
};
