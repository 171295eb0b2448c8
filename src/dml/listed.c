/*
 * listed.c
 *		Running a statement on the listed rows of a chunk.
 *
 * The rows are found where they are now, and the statement gets a condition on
 * their ctids.  If the list has values for it, the statement reads those, except
 * for a row that has changed in a way that makes them stale.  That row gets the
 * statement as it was written.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/values.h"
#include "dml/foreign_keys.h"
#include "dml/keyless.h"
#include "dml/list_query.h"
#include "query/parse.h"
#include "query/plans.h"
#include "query/tree.h"
#include "replay/refetch.h"
#include "rows/row_finder.h"
#include "rows/table_keys.h"

/* For weighing a plan. */
#define TYPICAL_CHUNK_ROWS	3000
#define ONE_RUN_ADVANTAGE	5

/* The statements for one partition, or for a table that has none. */
typedef struct TableStatements
{
	Oid			table;
	Statement  *as_written;
	Statement  *with_values;
	Statement  *find_changed;
} TableStatements;

typedef struct ListedWriter
{
	Writer		base;
	const DmlPlan *plan;
	const DecidedStatement *decided;	/* may be NULL */
	Reader	   *keyless;		/* the reader, if the table has no key */
	RowFinder  *finder;
	TupleDesc	entries;		/* under names that the statement does not use */
	List	   *hidden_conditions;
	Bindings   *bindings;		/* the job's, and then the ctids */
	List	   *tables;			/* TableStatements */

	/* What the statement is to return, if anything, and to whom. */
	List	   *returning;
	RowCallback callback;
	void	   *callback_arg;
} ListedWriter;

/* The planner cannot prune by tableoid, but it can by the partition's own bounds. */
static Node *
partition_condition(const Source *source, Oid partition)
{
	const char *bounds = pg_get_partconstrdef_string(partition, source->entry->eref->aliasname);
	Node	   *condition = make_equality(source_column(source, "tableoid"), make_oid(partition));
	Node	   *within;

	/* Bounds by hash name the parent by its OID, and prune nothing. */
	if (bounds == NULL || strstr(bounds, "satisfies_hash_partition") != NULL)
		return condition;
	within = linitial_node(ResTarget, parse_query_or_expression(bounds, "bounds")->targetList)->val;
	tree_forget_locations(within);
	return make_and(condition, within);
}

static Node *
in_table(const ListedWriter *writer, Oid table, Node *condition)
{
	const Source *source = writer->plan->source;

	return table == source->entry->relid ? condition : make_and(condition, partition_condition(source, table));
}

/* A plan for any ctids would expect ten, which matters once they are joined to something. */
static Statement *
build_as_written(const ListedWriter *writer, Oid table)
{
	const DmlStatement *statement = writer->plan->statement;
	Node	   *places = (Node *) makeSimpleA_Expr(AEXPR_OP_ANY, "=", source_column(writer->plan->source, "ctid"),
												   make_hidden_reference(0), -1);
	Node	   *raw = statement_with_condition(statement, writer->plan->source, in_table(writer, table, places),
											   writer->hidden_conditions);
	bool		has_joins = list_length(statement->uses) > (source_is_target(writer->plan->source) ? 1 : 2);

	add_returning(raw, writer->returning);
	return statement_create(raw, statement->text, writer->bindings,
							STATEMENT_LOOKS_UP | (has_joins ? STATEMENT_PLANS_EACH_RUN : STATEMENT_PLANS_ONCE));
}

static Node *
decided_condition(const ListedWriter *writer, Oid table, const char *hash_operator)
{
	Node	   *place = make_equality(source_column(writer->plan->source, "ctid"), make_column(DECIDED_ALIAS, PLACE_COLUMN));
	Node	   *hash = (Node *) makeSimpleA_Expr(AEXPR_OP, unconstify(char *, hash_operator),
												 make_row_hash(writer->decided->relied_on),
												 make_column(DECIDED_ALIAS, HASH_COLUMN), -1);

	return make_and(in_table(writer, table, place),
					hide_from_planner(make_and(hash, copyObject(*statement_parts(writer->decided->raw).where))));
}

static Statement *
build_with_values(const ListedWriter *writer, Oid table)
{
	Node	   *raw = copyObject(writer->decided->raw);

	*statement_parts(raw).where = decided_condition(writer, table, "=");
	if (IsA(raw, UpdateStmt))
		((UpdateStmt *) raw)->fromClause = make_items_from(writer->entries, DECIDED_ALIAS);
	else
		((DeleteStmt *) raw)->usingClause = make_items_from(writer->entries, DECIDED_ALIAS);
	add_returning(raw, writer->returning);
	return statement_create(raw, writer->plan->statement->text, writer->bindings, STATEMENT_LOOKS_UP);
}

static Statement *
build_find_changed(const ListedWriter *writer, Oid table)
{
	SelectStmt *select = make_select(list_make1(make_target(make_item_index(), NULL)),
									 lappend(make_items_from(writer->entries, DECIDED_ALIAS), writer->plan->source->name));

	select->whereClause = decided_condition(writer, table, "<>");
	return statement_create((Node *) select, writer->plan->statement->text, writer->bindings, STATEMENT_LOOKS_UP);
}

static TableStatements *
statements_for(ListedWriter *writer, Oid table)
{
	TableStatements *statements;
	MemoryContext caller;

	foreach_ptr(TableStatements, known, writer->tables)
	{
		if (known->table == table)
			return known;
	}
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(writer));
	statements = palloc(sizeof(TableStatements));
	*statements = (TableStatements) {table, build_as_written(writer, table)};
	if (writer->decided != NULL)
	{
		statements->with_values = build_with_values(writer, table);
		statements->find_changed = build_find_changed(writer, table);
	}
	writer->tables = lappend(writer->tables, statements);
	MemoryContextSwitchTo(caller);
	return statements;
}

static uint64
run_as_written(ListedWriter *writer, const FoundRows *found)
{
	bindings_set(writer->bindings, 0, found_places(writer->finder, found), false);
	return statement_run(statements_for(writer, found->table)->as_written, writer->callback, writer->callback_arg);
}

static bool
mark_changed(TupleTableSlot *row, void *is_changed)
{
	bool		isnull;

	((bool *) is_changed)[DatumGetInt32(slot_getattr(row, 1, &isnull))] = true;
	return true;
}

/* The rows that the first statement has written are no longer at their ctids. */
static uint64
run_with_values(ListedWriter *writer, FoundRows *found)
{
	TableStatements *statements = statements_for(writer, found->table);
	ItemErrors	item_errors = {.suspect = -1};
	ItemList	items = {writer->entries, found->items, found->count, &item_errors};
	uint64		affected = statement_run_on(statements->with_values, &items, writer->callback, writer->callback_arg);
	bool	   *is_changed;

	if (affected == (uint64) items.count)
		return affected;
	is_changed = palloc0(items.count * sizeof(bool));
	statement_run_on(statements->find_changed, &items, mark_changed, is_changed);
	found->count = 0;
	for (int i = 0; i < items.count; i++)
		if (is_changed[i])
			found->items[found->count++] = items.items[i];
	return found->count > 0 ? affected + run_as_written(writer, found) : affected;
}

static uint64
listed_write(Writer *base, ItemList *items)
{
	ListedWriter *writer = (ListedWriter *) base;
	bool		deletes = source_is_deleted_from(writer->plan->source);
	ItemList	remaining = *items;
	uint64		affected = 0;
	int			found_rows = 0;

	if (items->count == 0)
		return run_as_written(writer, &(FoundRows) {writer->plan->source->entry->relid});

	/* One partition's triggers could move the rows of the next, so each run of entries is found in its turn. */
	for (; remaining.items < items->items + items->count; remaining.items += remaining.count)
	{
		remaining.count = entries_in_one_table(writer->finder, remaining.items,
											   (int) (items->items + items->count - remaining.items));
		foreach_ptr(FoundRows, found, row_finder_find(writer->finder, &remaining,
													  deletes ? LockTupleExclusive : LockTupleNoKeyExclusive))
		{
			found_rows += found->count;
			affected += writer->decided ? run_with_values(writer, found) : run_as_written(writer, found);
		}
	}
	if (found_rows < items->count && writer->keyless != NULL)
		keyless_rows_note_miss(writer->keyless);
	return affected;
}

static void
listed_preview(Writer *base, ItemList *items, RowCallback callback, void *arg)
{
	ListedWriter *preview = memcpy(palloc(sizeof(ListedWriter)), base, sizeof(ListedWriter));

	preview->tables = NIL;
	preview->returning = returning_all(preview->plan->statement);
	preview->callback = callback;
	preview->callback_arg = arg;
	listed_write(&preview->base, items);
}

static const WriterMethods listed_writer_methods = {
	.kind = "dml",
	.write = listed_write,
	.preview = listed_preview,
};

/* The reader of a listed statement.  Its methods are the list's, but for refetch(). */
typedef struct ListedReaderMethods
{
	ReaderMethods base;
	const ReaderMethods *list;
	RowFinder  *finder;
} ListedReaderMethods;

/* A skipped row that has been deleted since counts as gone. */
static void
listed_refetch(Reader *reader, Refetch *refetches, int count, Chunk *chunk)
{
	const ListedReaderMethods *methods = (const ListedReaderMethods *) reader->methods;

	for (int i = 0; i < count; i++)
	{
		ChunkItem  *entry;

		methods->list->refetch(reader, &refetches[i], 1, chunk);
		entry = &chunk->items[chunk->count - 1];
		if (entry->values != NULL && !row_finder_has_row(methods->finder, entry))
			refetches[i].end_item = --chunk->count;
	}
}

static const ReaderMethods *
make_reader_methods(const ReaderMethods *list, RowFinder *finder)
{
	ListedReaderMethods *methods = palloc(sizeof(ListedReaderMethods));

	*methods = (ListedReaderMethods) {*list, list, finder};
	methods->base.refetch = listed_refetch;
	return &methods->base;
}

/* An index on one of these could be chosen in place of the ctids, and be scanned whole for each chunk. */
static List *
conditions_to_hide(const DmlPlan *plan)
{
	List	   *conditions = NIL;

	foreach_ptr(Node, condition, own_conditions(plan->statement, plan->source))
	{
		if (expression_find(condition, T_SubLink) == NIL)
			conditions = lappend(conditions, condition);
	}
	return conditions;
}

static ListedWriter *
create_writer(const DmlPlan *plan)
{
	ListedWriter *writer = palloc0(sizeof(ListedWriter));
	ItemPointerData *places = palloc(TYPICAL_CHUNK_ROWS * sizeof(ItemPointerData));
	Datum	   *typical = palloc(TYPICAL_CHUNK_ROWS * sizeof(Datum));

	writer->base.methods = &listed_writer_methods;
	writer->plan = plan;
	writer->hidden_conditions = conditions_to_hide(plan);
	writer->bindings = bindings_copy(plan->statement->params);

	/* A plan that is asked for before the first chunk should be that of a real one. */
	for (int i = 0; i < TYPICAL_CHUNK_ROWS; i++)
	{
		ItemPointerSet(&places[i], i, FirstOffsetNumber);
		typical[i] = PointerGetDatum(&places[i]);
	}
	bindings_set(writer->bindings, bindings_add_hidden(writer->bindings, TIDARRAYOID),
				 PointerGetDatum(construct_array(typical, TYPICAL_CHUNK_ROWS, TIDOID, sizeof(ItemPointerData), false,
												 TYPALIGN_SHORT)), false);
	return writer;
}

bool
lookups_are_wasteful(const DmlPlan *plan)
{
	const DmlStatement *statement = plan->statement;
	Plan	   *chunk = statement_plan(build_as_written(create_writer(plan), plan->source->entry->relid))->planTree;
	Plan	   *whole = statement_plan(statement_create((Node *) statement->raw, statement->text, statement->params, 0))->planTree;
	double		rows = statement_plan(linitial(list_source_rows(plan, NULL)->base.statements))->planTree->plan_rows;

	return chunk->total_cost * rows / TYPICAL_CHUNK_ROWS > ONE_RUN_ADVANTAGE * whole->total_cost &&
		plan_contains(chunk, T_SeqScan);
}

static DmlParts
open_parts(const DmlPlan *plan, const DecidedStatement *decided)
{
	Oid			table = plan->source->entry->relid;
	List	   *row_key = table_row_key(table);
	RowList    *list = list_source_rows(plan, decided);
	ListedWriter *writer = create_writer(plan);
	Reader	   *reader = &list->base;
	TableStatements *statements;

	writer->decided = decided;
	writer->finder = row_finder_create(table, row_key, list->columns);
	writer->entries = CreateTupleDescCopy(list->columns);
	for (int i = 0; i < list_length(row_key); i++)
		namestrcpy(&TupleDescAttr(writer->entries, i)->attname, psprintf("stride key %d", i));
	writer->entries = leading_columns(writer->entries, writer->entries->natts);
	statements = statements_for(writer, table);
	writer->base.statements = list_make1(decided ? statements->with_values : statements->as_written);

	reader->methods = make_reader_methods(reader->methods, writer->finder);
	reader->reads_once = true;
	reader->ties_are_groups = true;
	reader->queries = statement_queries(linitial(reader->statements));
	reader->locked_tables = source_is_target(plan->source) ? list_make1_oid(table) : NIL;
	reader->needs_snapshot = !source_is_target(plan->source);
	if (row_key == NIL)
		reader = writer->keyless = keyless_rows_create(list, table, decided == NULL);
	return (DmlParts) {reader, &writer->base};
}

DmlParts
listed_open(const DmlPlan *plan)
{
	return open_parts(plan, NULL);
}

DmlParts
decided_open(const DmlPlan *plan, bool decides_all)
{
	DecidedStatement *decided = palloc(sizeof(DecidedStatement));
	List	   *changes = foreign_key_changes(plan->statement);

	foreach_ptr(TableUse, use, plan->statement->uses)
	{
		if (use->is_target)
			changes = lappend(changes, use);
	}
	*decided = decide_statement(plan->statement, plan->source, changes, decides_all);
	return open_parts(plan, decided);
}
