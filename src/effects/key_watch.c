/*
 * key_watch.c
 *		Refusing a step that moves its own paging key.
 *
 * An assignment shows in the writer's statements, or in those that functions,
 * triggers and cascades run.  A BEFORE trigger can change a row with no
 * statement, so where there is one, the chunk's rows are looked for among those
 * still to be read.  Either way the chunk fails before it commits.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "effects/key_watch.h"
#include "query/analysis.h"
#include "query/plans.h"
#include "query/tree.h"

#define MOVED_KEY_DETAIL	"A row whose key moved could be read twice, or never."
#define MOVED_KEY_HINT		"Use a key that the step does not change, or a cursor_reader with materialize => true."

struct KeyWatch
{
	const KeyedQuery *keyed;
	List	   *columns;		/* TableColumns behind the key */
	const TableColumn *assigned;	/* since the chunk began */
	MemoryContextCallback cleanup;

	/* Finds rows by their primary key; NULL if no trigger can move one. */
	RangeStatement *search;
	int			identity_column;
	int			identity_binding;
};

static ExecutorStart_hook_type next_executor_start;
static KeyWatch *current_watch;

/* A statement may name any table above or below the one that is read. */
static List *
append_in_family(List *columns, const TableColumn *origin)
{
	const char *name = get_attname(origin->table, origin->column, false);
	List	   *family = list_concat(find_all_inheritors(origin->table, AccessShareLock, NULL),
									 get_partition_ancestors(origin->table));
	ListCell   *cell;

	foreach(cell, family)
	{
		TableColumn *column = palloc(sizeof(TableColumn));

		*column = (TableColumn) {lfirst_oid(cell), get_attnum(lfirst_oid(cell), name)};
		if (column->column != InvalidAttrNumber)
			columns = lappend(columns, column);
	}
	return columns;
}

static List *
columns_behind_key(const KeyedQuery *keyed)
{
	List	   *columns = NIL;

	foreach_ptr(TableColumn, origin, table_columns_behind(keyed->analyzed, keyed_query_key_targets(keyed)))
	{
		columns = append_in_family(columns, origin);
		foreach_ptr(Var, input, generation_inputs(*origin))
			columns = append_in_family(columns, &(TableColumn) {origin->table, input->varattno});
	}
	return columns;
}

static const TableColumn *
find_assigned(List *columns, Oid target, const Bitmapset *assigned)
{
	if (assigned == NULL)
		return NULL;
	foreach_ptr(TableColumn, column, columns)
	{
		if (column->table == target && bms_is_member(column->column - FirstLowInvalidHeapAttributeNumber, assigned))
			return column;
	}
	return NULL;
}

static const TableColumn *
find_assigned_by(List *columns, List *queries)
{
	foreach_ptr(Query, query, writing_queries(queries))
	{
		RangeTblEntry *target = rt_fetch(query->resultRelation, query->rtable);
		const TableColumn *column = find_assigned(columns, target->relid, query_updated_columns(query, target));

		if (column != NULL)
			return column;
	}
	return NULL;
}

bool
assigns_key(const KeyedQuery *keyed, List *queries)
{
	return find_assigned_by(columns_behind_key(keyed), queries) != NULL;
}

static void
refuse_if_assigned(const TableColumn *column)
{
	if (column != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("step cannot assign column \"%s\" of \"%s\", which is part of its key",
						get_attname(column->table, column->column, false), get_rel_name(column->table)),
				 errdetail(MOVED_KEY_DETAIL),
				 errhint(MOVED_KEY_HINT)));
}

static void
forget_watch(void *watch)
{
	if (current_watch == watch)
		current_watch = NULL;
}

KeyWatch *
key_watch_create(const KeyedQuery *keyed, List *queries)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(unconstify(KeyedQuery *, keyed)));
	KeyWatch   *watch = palloc0(sizeof(KeyWatch));

	watch->keyed = keyed;
	watch->columns = columns_behind_key(keyed);
	watch->cleanup = (MemoryContextCallback) {forget_watch, watch};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &watch->cleanup);
	MemoryContextSwitchTo(caller);
	refuse_if_assigned(find_assigned_by(watch->columns, queries));
	return watch;
}

static bool
has_before_update_trigger(Oid table_id)
{
	Relation	table = relation_open(table_id, AccessShareLock);
	bool		found = table->trigdesc != NULL && table->trigdesc->trig_update_before_row;

	relation_close(table, NoLock);
	return found;
}

static Node *
build_search(Node *condition, void *arg)
{
	const KeyWatch *watch = arg;

	return (Node *) keyed_select(watch->keyed, watch->keyed->query, KEY_ONLY,
								 make_and(condition, make_any_test(watch->keyed, watch->identity_column,
																   watch->identity_binding)));
}

/* An item is known by its row's primary key, so it must be one row, and that key must stay. */
void
key_watch_triggers(KeyWatch *watch, const SourceGuard *guard)
{
	const KeyedQuery *keyed = watch->keyed;
	int			identity = source_guard_indexed_column(guard, true);
	TableColumn origin;
	bool		can_move = false;
	MemoryContext caller;

	if (watch->search != NULL || identity < 0 || !keyed_column_origin(keyed, identity, &origin))
		return;
	foreach_ptr(TableColumn, column, watch->columns)
		can_move |= column->column != get_attnum(column->table, get_attname(origin.table, origin.column, false)) &&
			has_before_update_trigger(column->table);
	if (!can_move || plan_may_repeat_rows(statement_plan(keyed->ordered)->planTree))
		return;

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(watch));
	watch->identity_column = identity;
	watch->identity_binding = bindings_add_hidden(keyed->keyset->bindings,
												  get_array_type(TupleDescAttr(keyed->desc, identity)->atttypid));
	watch->search = range_statement_create(keyed->keyset, keyed->text, 0, build_search, watch);
	MemoryContextSwitchTo(caller);
}

/* An error raised here could be caught by the function that runs the statement, or skipped. */
static void
note_assignments(KeyWatch *watch, const PlannedStmt *plan)
{
	foreach_ptr(RangeTblEntry, entry, plan->rtable)
	{
		if (watch->assigned == NULL && entry->rtekind == RTE_RELATION && rte_has_permissions(entry))
			watch->assigned = find_assigned(watch->columns, entry->relid,
											getRTEPermissionInfo(plan->permInfos, entry)->updatedCols);
	}
}

static void
start_executor(QueryDesc *query, int flags)
{
	if (current_watch != NULL && query->plannedstmt->resultRelations != NIL)
		note_assignments(current_watch, query->plannedstmt);
	next_executor_start(query, flags);
}

void
key_watch_begin(KeyWatch *watch)
{
	if (next_executor_start == NULL)
	{
		next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = start_executor;
	}
	current_watch = watch;
	watch->assigned = NULL;
}

void
key_watch_check(KeyWatch *watch, const ChunkItem *items, int count, const KeyRange *rest)
{
	const KeyedQuery *keyed = watch->keyed;

	current_watch = NULL;
	refuse_if_assigned(watch->assigned);
	if (watch->search == NULL)
		return;
	bindings_set(keyed->keyset->bindings, watch->identity_binding,
				 column_array(keyed, watch->identity_column, items, count), false);
	foreach_ptr(char, segment, keyset_bind_range(keyed->keyset, rest))
	{
		if (statement_run(range_statement_for(watch->search, segment), NULL, NULL) > 0)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("trigger moved a row's key into the range that the step has yet to read"),
					 errdetail(MOVED_KEY_DETAIL),
					 errhint(MOVED_KEY_HINT)));
	}
}
