/*
 * arrange.c
 *		Choosing how a reader goes through the rows of its query.
 *
 * Ranges of a key cost nothing up front, but are right only if no row can move
 * past the position, and the step adds none ahead of it.  Otherwise the rows are
 * listed once, by their identity, and each chunk reads its own anew.  If a row's
 * values depend on other rows that the step changes, they are stored as well.
 *
 * Once a step has begun, its bounds say which way it took.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "pg_stride.h"
#include "query/plans.h"
#include "query/tree.h"
#include "reader/arrange.h"
#include "reader/counted.h"
#include "reader/identity_list.h"
#include "reader/incremental.h"
#include "reader/overwrite_check.h"
#include "reader/stored_result.h"
#include "rows/key_pages.h"
#include "rows/passes.h"
#include "rows/row_list.h"
#include "rows/table_keys.h"

typedef enum Way
{
	WAY_DIRECT,					/* key ranges; or for a cursor without a key, a count of rows */
	WAY_LIST,
	WAY_RESULT
} Way;

typedef struct Arrangement
{
	const QueryReader *reader;
	const ReaderQuery *query;
	const ItemEnvironment *environment;
	const Footprint *footprint;
	RowOrder	order;
	Oid			source;
	RowIdentity *identity;		/* NULL unless rows can be read anew by it */

	bool		overwrites;		/* a table that the reader reads */
	bool		replaces_values;	/* in any table */
	bool		changes_reads;
	bool		moves_rows;		/* it assigns the key, or inserts into the source */
} Arrangement;

static void
survey_step(Arrangement *plan)
{
	const Footprint *footprint = plan->footprint;

	foreach_ptr(TableUse, read, footprint->uses)
	{
		plan->replaces_values |= read->replaced_columns != NIL;
		if (!is_readers_use(read) || read->is_target)
			continue;
		plan->overwrites |= footprint_overwrites(footprint, read->table);
		plan->changes_reads |= footprint_changes_read(footprint, read);
	}
	plan->moves_rows = OidIsValid(plan->source) && footprint_inserts_into(footprint, plan->source);
	foreach_ptr(TableColumn, column, plan->order.columns)
		plan->moves_rows |= footprint_assigns(footprint, column->table, get_attname(column->table, column->column, false));
}

/* Does a limit or a window pick among rows that the step changes? */
static bool
ranks_changed_rows(const Arrangement *plan)
{
	foreach_ptr(Query, query, query_find((Node *) plan->query->analyzed, T_Query))
	{
		foreach_ptr(TableUse, read, ranks_own_rows(query) ? table_uses_of((Node *) query, USED_BY_READER) : NIL)
		{
			if ((read->table == plan->source || plan->reader->runs_once) &&
				(footprint_overwrites(plan->footprint, read->table) || footprint_changes_read(plan->footprint, read)))
				return true;
		}
	}
	return false;
}

static bool
writes_other_items_rows(const Arrangement *plan)
{
	foreach_ptr(ShownKey, written, written_row_keys(plan->footprint, plan->source, plan->query->desc))
	{
		for (int i = 0; i < list_length(written->columns); i++)
		{
			TargetEntry *shown = list_nth(plan->query->analyzed->targetList, list_nth_int(written->columns, i));
			TableColumn origin;

			if (!trace_to_table_column(plan->query->analyzed, (Node *) shown->expr, &origin) ||
				origin.table != written->table || origin.column != list_nth_int(written->table_columns, i))
				return true;
		}
	}
	return false;
}

/* A cursor's rows come from one snapshot, so those read anew must not show the step's other writes. */
static bool
depends_on_other_changed_rows(const Arrangement *plan)
{
	int			changed_reads = 0;

	foreach_ptr(TableUse, read, plan->footprint->uses)
	{
		if (!is_readers_use(read) || !footprint_changes_read(plan->footprint, read))
			continue;
		if (read->user == USED_BY_READERS_FUNCTION || ++changed_reads > 1 || read->table != plan->source ||
			writes_other_items_rows(plan))
			return true;
	}
	return false;
}

static bool
picks_rows_at_random(const Arrangement *plan)
{
	foreach_ptr(Query, query, query_find((Node *) plan->query->analyzed, T_Query))
	{
		foreach_ptr(FuncExpr, call, query_find((Node *) query->jointree, T_FuncExpr))
		{
			if (call->funcid < FirstNormalObjectId && func_volatile(call->funcid) == PROVOLATILE_VOLATILE)
				return true;
		}
	}
	return query_find((Node *) plan->query->analyzed, T_TableSampleClause) != NIL;
}

/* Would a row that is looked up later be what the query gave, but for other sessions' changes? */
static RowIdentity *
usable_identity(const Arrangement *plan)
{
	RowIdentity *identity;

	if (ranks_changed_rows(plan) || picks_rows_at_random(plan) ||
		(plan->reader->runs_once && depends_on_other_changed_rows(plan)))
		return NULL;
	identity = row_identity_of(plan->query, &plan->order);

	/* Items that are known by a key may share a row, which the first of them would change for the others. */
	if (identity != NULL && plan->reader->runs_once && plan->changes_reads && identity->table == NULL &&
		!plan->order.has_groups && plan_may_repeat_rows(statement_plan(identity->rows->ordered)->planTree))
		return NULL;

	/* A row that is added or moved could join a group, or share a key, that is still to come. */
	return identity != NULL && !identity->is_primary_key && plan->moves_rows ? NULL : identity;
}

static bool
is_local(const Arrangement *plan)
{
	return table_has_places(plan->source) && plan_is_local(statement_plan(plan->identity->rows->ordered));
}

static bool
has_no_order(const Arrangement *plan)
{
	return plan->query->keyed == NULL && plan->query->raw->sortClause == NIL && !plan->environment->needs_order;
}

static bool
can_go_by_page(const Arrangement *plan)
{
	return has_no_order(plan) && plan->identity->table != NULL && is_local(plan);
}

/* A list that has been stored keeps its columns, whatever has become of the table. */
static int
passes_wanted(const Arrangement *plan)
{
	List	   *assigned = footprint_assigned_columns(plan->footprint, plan->source);

	if (plan->environment->bounds != NULL)
		return json_bool(plan->environment->bounds, "passes", false) && can_go_by_page(plan) ? MAX_PASSES : 1;
	return assigned != NIL && can_go_by_page(plan) ? count_passes(plan->source, assigned) : 1;
}

/* A paging reader without a key walks the primary key, unless that would jump about the table. */
static bool
can_walk_identity(const Arrangement *plan)
{
	return plan->identity != NULL && plan->query->raw->sortClause == NIL && passes_wanted(plan) == 1 &&
		(!can_go_by_page(plan) || table_pages(plan->source) < SMALL_TABLE_PAGES ||
		 column_follows_pages(plan->source, (AttrNumber) linitial_int(table_row_key(plan->source))));
}

static Way
choose_for_paging(const Arrangement *plan)
{
	bool		may_move_rows = plan->moves_rows ||
		(footprint_is_open(plan->footprint) && plan->identity != NULL && !plan->order.has_groups && is_local(plan));

	if (may_move_rows || (plan->query->keyed ? plan->order.can_change : !can_walk_identity(plan)) ||
		ranks_changed_rows(plan))
		return plan->identity ? WAY_LIST : WAY_RESULT;
	return WAY_DIRECT;
}

/* Without a key, a position holds only while the rows done stay as they were, which a trigger may not let them. */
/* Workers can share a cursor only through a copy. */
static bool
asks_for_copy(const Arrangement *plan)
{
	return plan->reader->materializes || (plan->reader->runs_once && plan->environment->workers > 1);
}

static Way
choose_for_cursor(const Arrangement *plan)
{
	if (plan->overwrites && plan->identity != NULL)
		return WAY_LIST;
	if (asks_for_copy(plan) || plan->overwrites || plan->changes_reads ||
		(plan->query->keyed != NULL ? plan->order.can_change : footprint_is_open(plan->footprint)))
		return WAY_RESULT;
	return WAY_DIRECT;
}

static Way
way_of_bounds(Jsonb *bounds)
{
	const char *way = row_list_way(bounds);

	if (way == NULL)
		return WAY_DIRECT;
	if (strcmp(way, STORED_RESULT) != 0 && strcmp(way, IDENTITY_LIST) != 0)
		report_unfit_checkpoint("The step was begun as another kind of step.");
	return strcmp(way, STORED_RESULT) == 0 ? WAY_RESULT : WAY_LIST;
}

static RowLocks *
locks_for(const Arrangement *plan, const KeyedQuery *keyed)
{
	return row_locks_create(keyed, plan->reader->locking_clauses, plan->footprint,
							plan->environment->cannot_redo && plan->footprint->calls_unknown_code);
}

static Reader *
read_anew(const Arrangement *plan, Reader *source, const int *key_columns, const KeyedQuery *rows)
{
	return current_rows_create(source, key_columns, rows, plan->query->desc, locks_for(plan, rows));
}

static Reader *
open_list(const Arrangement *plan)
{
	int			width;
	int		   *columns;

	if (plan->identity == NULL)
	{
		check_plan_still_holds(plan->environment);
		report_unfit_checkpoint("The step was begun with a list of rows, which its reader cannot look up now.");
	}
	width = plan->identity->rows->keyset->count;
	columns = palloc(width * sizeof(int));
	for (int i = 0; i < width; i++)
		columns[i] = i;
	return read_anew(plan, identity_list_create(plan->query, plan->identity, can_go_by_page(plan), passes_wanted(plan),
												plan->environment),
					 columns, plan->identity->rows);
}

static Reader *
open_direct(const Arrangement *plan, const ReaderQuery *query, bool runs_once)
{
	KeyedQuery *keyed = query->keyed;
	RowLocks   *locks;
	Reader	   *reader;

	if (keyed == NULL && runs_once)
		return counted_query_create(query->raw, query->text, query->desc, query->params);
	if (keyed == NULL && plan->identity == NULL)
		report_unfit_checkpoint("The step was begun with a key, and its reader now has none.");
	if (keyed == NULL)
		keyed = plan->identity->rows;
	locks = locks_for(plan, keyed);
	reader = key_ranges_create(keyed, runs_once ? READ_ONE_SNAPSHOT :
							   plan->overwrites || plan->replaces_values || locks != NULL ? READ_CURRENT_ROWS :
							   READ_RECENT_ROWS, locks);
	reader->desc = query->desc;
	reader->way = reader->reads_once ? "The reader runs once, and its result is held." : "The rows are read by ranges of the key.";
	return reader;
}

static Reader *
open_result(const Arrangement *plan)
{
	Jsonb	   *bounds = plan->environment->bounds;
	const ReaderQuery *query = plan->query;
	ResultSource source = {.shown_columns = query->desc->natts, .row_keys = shown_keys(query),
	.refetches_by_key = query->keyed != NULL && !plan->moves_rows};

	if (bounds ? has_added_keys(row_list_columns(bounds)) : needs_overwrite_checks(plan->footprint))
		query = with_row_keys(query, &source.row_keys);
	source.reader = open_direct(plan, query, true);
	source.columns = query->keyed ? statement_columns(query->keyed->ordered) : query->desc;
	return stored_result_create(&source, plan->environment);
}

/* Items that were read long ago are only good for naming their rows, if the step overwrites or locks those. */
static Reader *
keep_current(const Arrangement *plan, Reader *reader)
{
	const RowIdentity *identity = plan->identity;

	if (!reader->reads_once || reader->needs_snapshot)
		return reader;
	if ((plan->overwrites || plan->reader->locking_clauses != NIL) && identity != NULL)
	{
		if (plan->query->keyed != NULL && !plan->order.can_change && !plan->moves_rows)
			identity = identity_by_key(plan->query);
		if (identity->item_columns != NULL)
			return read_anew(plan, reader, identity->item_columns, identity->rows);
	}
	if (plan->reader->locking_clauses != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot lock the rows of this reader chunk by chunk"),
				 errhint("Read tables that have primary keys, with no LIMIT or window.")));
	if (!reader->lists_first || needs_overwrite_checks(plan->footprint))
		check_plan_still_holds(plan->environment);
	return reader;
}

static void
check_ranges_still_hold(const Arrangement *plan)
{
	if (plan->moves_rows && !plan->reader->runs_once && plan->environment->replay_id == 0)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot go on with the step, since it changes its key or inserts into its source \"%s\"",
						get_rel_name(plan->source)),
				 errdetail("The step was begun by ranges of the key, so it could meet a row twice, or never."),
				 errhint("Close this instance with stride.abandon_job().  Give the table a primary key, "
						 "or the step a cursor_reader with materialize => true.")));
}

Reader *
arrange_query_reader(Reader *base, const ItemEnvironment *environment)
{
	QueryReader *reader = (QueryReader *) base;
	Arrangement plan = {reader, reader->query, environment, environment->footprint, row_order_of(reader->query)};
	Reader	   *arranged;
	Way			way;

	declare_stored_reads(environment);
	plan.source = source_table_of(plan.query, &plan.order);
	survey_step(&plan);

	/* A row that moves or is added goes past the end of an incremental run, and belongs to the next. */
	if (reader->rising_key != NULL)
		plan.moves_rows = plan.order.can_change = false;
	plan.identity = usable_identity(&plan);
	way = environment->bounds ? way_of_bounds(environment->bounds) : reader->rising_key ? WAY_DIRECT :
		reader->runs_once ? choose_for_cursor(&plan) : choose_for_paging(&plan);

	if (way == WAY_LIST)
		arranged = open_list(&plan);
	else if (way == WAY_RESULT)
		arranged = keep_current(&plan, open_result(&plan));
	else
	{
		check_ranges_still_hold(&plan);
		arranged = keep_current(&plan, open_direct(&plan, plan.query, reader->runs_once));
	}
	if (reader->rising_key != NULL)
		arranged = incremental_create(arranged, reader->rising_key, environment);

	/* A result that is counted or stored is not read again, whatever becomes of its tables. */
	if (!arranged->reads_once || (way == WAY_DIRECT && plan.query->keyed != NULL) || environment->replay_id != 0)
		arranged->queries = base->queries;

	/* A copy that was asked for is the job's own data, whatever becomes of its source. */
	arranged->source = asks_for_copy(&plan) && way == WAY_RESULT ? InvalidOid : plan.source;
	return arranged;
}

Reader *
arrange_unseen_query(Reader *reader, bool materializes, const ItemEnvironment *environment)
{
	bool		is_stored;

	declare_stored_reads(environment);
	is_stored = environment->bounds ? way_of_bounds(environment->bounds) == WAY_RESULT :
		materializes || environment->workers > 1 || OidIsValid(footprint_hidden_conflict(environment->footprint));
	if (is_stored)
		reader = stored_result_create(&(ResultSource) {reader, reader->desc, reader->desc->natts}, environment);
	if (!reader->needs_snapshot && needs_overwrite_checks(environment->footprint))
		check_plan_still_holds(environment);
	return reader;
}
