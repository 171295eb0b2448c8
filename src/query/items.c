/*
 * items.c
 *		The items of a chunk, and how SQL sees them.
 *
 * "items" is a common table expression over the function stride.chunk_rows().
 * An ephemeral named relation would not survive Citus's planner, and called
 * functions could not see it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "base/json.h"
#include "base/values.h"
#include "exec/item_scan.h"
#include "query/items.h"
#include "query/tree.h"

/* Names that the user's SQL will not use by chance. */
#define ROWS_ALIAS		"stride rows"
#define INDEX_COLUMN	"stride index"
#define VALUE_COLUMN	"stride column %d"

static ItemList *published;

typedef struct ItemConversion
{
	TupleDesc	desc;
	const ChunkItem *item;
	Jsonb	   *object;
} ItemConversion;

static void
convert_item(void *arg)
{
	ItemConversion *call = arg;

	call->object = row_to_object(call->desc, call->item->values, call->item->isnull);
}

static bool
is_json_column(TupleDesc desc, int index)
{
	Oid			type = TupleDescAttr(desc, index)->atttypid;

	return type == JSONOID || type == JSONARRAYOID;
}

static Jsonb *
convert_with_json_as_text(TupleDesc desc, const ChunkItem *item)
{
	TupleDesc	as_text = CreateTupleDescCopy(desc);
	Datum	   *values = palloc(desc->natts * sizeof(Datum));

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		values[i] = item->values[i];
		if (!is_json_column(desc, i) || item->isnull[i])
			continue;
		TupleDescInitEntry(as_text, (AttrNumber) (i + 1), NameStr(column->attname), TEXTOID, -1, 0);
		values[i] = CStringGetTextDatum(value_to_text(values[i], column->atttypid));
	}
	return row_to_object(leading_columns(as_text, desc->natts), values, item->isnull);
}

/* A json value that jsonb cannot hold, such as "\u0000", is given as its text. */
Jsonb *
item_to_object(TupleDesc desc, const ChunkItem *item)
{
	ItemConversion call = {desc, item};
	bool		has_json = false;
	ErrorData  *error;

	for (int i = 0; i < desc->natts; i++)
		has_json |= is_json_column(desc, i);
	if (!has_json)
		convert_item(&call);
	else if ((error = try_in_subtransaction(convert_item, &call)) != NULL && error_is_interruption(error->sqlerrcode))
		ReThrowError(error);
	return call.object ? call.object : convert_with_json_as_text(desc, item);
}

/* For messages. */
char *
item_to_string(TupleDesc desc, const ChunkItem *item)
{
	return clip_for_message(json_to_string(item_to_object(desc, item)));
}

ItemList *
published_items(void)
{
	return published;
}

uint64
statement_run_on(Statement *statement, ItemList *items, RowCallback callback, void *arg)
{
	ItemList   *previous = published;
	volatile uint64 processed = 0;

	published = items;
	PG_TRY();
	{
		processed = statement_run(statement, callback, arg);
	}
	PG_FINALLY();
	{
		published = previous;
	}
	PG_END_TRY();
	return processed;
}

static Node *
make_rows_function(TupleDesc desc, bool with_index)
{
	RangeFunction *function = makeNode(RangeFunction);

	function->functions = list_make1(list_make2(make_item_scan_call(), NIL));
	function->alias = makeAlias(ROWS_ALIAS, NIL);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		function->coldeflist = lappend(function->coldeflist,
									   makeColumnDef(psprintf(VALUE_COLUMN, i), column->atttypid,
													 column->atttypmod, column->attcollation));
	}
	if (with_index)
		function->coldeflist = lappend(function->coldeflist,
									   makeColumnDef(INDEX_COLUMN, INT4OID, -1, InvalidOid));
	return (Node *) function;
}

static List *
make_item_targets(TupleDesc desc)
{
	List	   *targets = NIL;

	for (int i = 0; i < desc->natts; i++)
		targets = lappend(targets, make_target(make_column(ROWS_ALIAS, psprintf(VALUE_COLUMN, i)),
											   NameStr(TupleDescAttr(desc, i)->attname)));
	return targets;
}

/*
 * Two entries, so that "alias.*" does not include the index.  The first is a
 * subquery, since Citus would send a bare function to run on the shards.
 */
List *
make_items_from(TupleDesc desc, const char *alias)
{
	SelectStmt *rows = make_select(list_make1(make_target(make_column(ROWS_ALIAS, NULL), NULL)),
								   list_make1(make_rows_function(desc, true)));

	return list_make2(make_subquery(rows, ROWS_ALIAS, false),
					  make_subquery(make_select(make_item_targets(desc), NIL), alias, true));
}

Node *
make_item_index(void)
{
	return make_column(ROWS_ALIAS, INDEX_COLUMN);
}

static SelectStmt *
make_items_query(TupleDesc desc)
{
	return make_select(make_item_targets(desc), list_make1(make_rows_function(desc, false)));
}

List *
find_item_selects(Node *statement)
{
	List	   *found = NIL;

	foreach_ptr(SelectStmt, select, tree_find(statement, T_SelectStmt))
	{
		const RangeFunction *function = select->fromClause ? linitial(select->fromClause) : NULL;

		if (function != NULL && IsA(function, RangeFunction) && function->alias != NULL &&
			strcmp(function->alias->aliasname, ROWS_ALIAS) == 0)
			found = lappend(found, select);
	}
	return found;
}

bool
is_items_relation(const Node *from_entry)
{
	const RangeVar *relation = (const RangeVar *) from_entry;

	return IsA(from_entry, RangeVar) && relation->schemaname == NULL &&
		strcmp(relation->relname, ITEMS_RELATION) == 0;
}

static void
refuse_items_relation(const RangeVar *target)
{
	if (target != NULL && is_items_relation((const Node *) target))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot write to \"%s\", which is the chunk", ITEMS_RELATION),
				 errhint("To write to a table of that name, qualify it with its schema.")));
}

static void
refuse_items_as_target(Node *statement)
{
	StatementParts parts = statement_parts(statement);

	refuse_items_relation(parts.target);
	if (*parts.with != NULL)
	{
		foreach_ptr(CommonTableExpr, cte, (*parts.with)->ctes)
			refuse_items_as_target(cte->ctequery);
	}
}

static bool
reads_items(Node *statement)
{
	foreach_ptr(Node, relation, tree_find(statement, T_RangeVar))
	{
		if (is_items_relation(relation))
			return true;
	}
	return false;
}

/* A statement that rules turn into several cannot have a WITH clause. */
static void
inline_items(List *from_entries, TupleDesc desc)
{
	foreach_ptr(NodePtr, place, from_entries)
	{
		if (is_items_relation(*place))
		{
			Alias	   *alias = ((RangeVar *) *place)->alias;

			*place = make_subquery(make_items_query(desc), ITEMS_RELATION, false);
			if (alias != NULL)
				((RangeSubselect *) *place)->alias = alias;
		}
	}
}

void
provide_items_relation(Node *statement, TupleDesc desc)
{
	StatementParts parts;
	CommonTableExpr *cte;

	if (IsA(statement, TruncateStmt))
	{
		foreach_ptr(RangeVar, target, ((TruncateStmt *) statement)->relations)
			refuse_items_relation(target);
	}
	if (IsA(statement, CreateTableAsStmt))
		statement = ((CreateTableAsStmt *) statement)->query;
	if (!is_dml_or_query(statement))
		return;
	refuse_items_as_target(statement);
	parts = statement_parts(statement);
	if (parts.target != NULL && relation_has_rules(parts.target))
		inline_items(parts.from_entries, desc);
	if (!reads_items(statement))
		return;

	cte = makeNode(CommonTableExpr);
	cte->ctename = ITEMS_RELATION;
	cte->ctematerialized = CTEMaterializeNever;
	cte->ctequery = (Node *) make_items_query(desc);
	cte->location = -1;
	if (*parts.with == NULL)
	{
		*parts.with = makeNode(WithClause);
		(*parts.with)->location = -1;
	}
	(*parts.with)->ctes = lcons(cte, (*parts.with)->ctes);
}
