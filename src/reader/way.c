/*
 * way.c
 *		Choosing how a reader goes through the rows of its query.
 *
 * Ranges of a key cost nothing up front, but are right only if no row can move
 * past the position, and the step adds none ahead of it.  Otherwise the rows are
 * listed once, by their identity, and each chunk reads its own anew.  If a row's
 * values depend on other rows that the step changes, the whole result is stored.
 *
 * Once a step has begun, its bounds say which way it took.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/values.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/plans.h"
#include "query/tree.h"
#include "reader/function_reads.h"
#include "reader/stored_result.h"
#include "reader/way.h"
#include "repository/steps.h"
#include "rows/key_pages.h"
#include "rows/passes.h"
#include "rows/row_list.h"
#include "rows/table_keys.h"

static void
survey_step(Arrangement *plan)
{
	const Footprint *footprint = plan->footprint;

	foreach_ptr(TableUse, read, footprint->uses)
	{
		plan->replaces_values |= read->replaced_columns != NIL || read->deletes;
		if (!is_readers_use(read) || read->is_target)
			continue;
		plan->overwrites |= footprint_overwrites(footprint, read->table);
		plan->changes_reads |= footprint_changes_read(footprint, read);
	}
	plan->own_output = find_own_output(plan->query, &plan->order, plan->reader->runs_once, plan->environment);
	plan->moves_rows = OidIsValid(plan->source) && footprint_inserts_into(footprint, plan->source);
	foreach_ptr(TableColumn, column, plan->order.columns)
		plan->moves_rows |= footprint_assigns(footprint, column->table, column->column);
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

bool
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

/* NULL unless looking a row up later gives what the query gave, apart from other sessions' changes. */
static RowIdentity *
usable_identity(const Arrangement *plan)
{
	RowIdentity *identity;

	if (plan->has_effects || ranks_changed_rows(plan) || picks_rows_at_random(plan) ||
		(plan->reader->runs_once && plan->own_output != OWN_OUTPUT_NOWHERE))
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

ListLayout
list_layout(const Arrangement *plan)
{
	Jsonb	   *bounds = plan->environment->bounds;
	List	   *assigned = footprint_assigned_columns(plan->footprint, plan->source);
	ListLayout	layout = {plan->identity->table != NULL, .passes = 1};

	layout.has_places = layout.has_places && (bounds ? column_index(row_list_columns(bounds), PLACE_COLUMN) >= 0 : is_local(plan));
	layout.goes_by_page = layout.has_places && plan->query->keyed == NULL && plan->query->raw->sortClause == NIL &&
		!plan->environment->needs_order;
	if (layout.goes_by_page && bounds == NULL && assigned != NIL)
		layout.passes = count_passes(plan->source, assigned);
	return layout;
}

/* A paging reader without a key walks the primary key, unless that would jump about the table. */
static bool
can_walk_identity(const Arrangement *plan)
{
	ListLayout	layout;

	if (plan->identity == NULL || plan->query->raw->sortClause != NIL)
		return false;
	layout = list_layout(plan);
	return layout.passes == 1 &&
		(!layout.goes_by_page || table_pages(plan->source) < SMALL_TABLE_PAGES ||
		 column_follows_pages(plan->source, (AttrNumber) linitial_int(table_row_key(plan->source))));
}

bool
must_store_values(const Arrangement *plan)
{
	return plan->own_output == OWN_OUTPUT_IN_VALUES && plan->reader->locking_clauses == NIL && plan->reader->rising_key == NULL;
}

static Way
choose_for_paging(const Arrangement *plan)
{
	bool		may_move_rows = plan->moves_rows ||
		(footprint_is_open(plan->footprint) && plan->identity != NULL && !plan->order.has_groups && is_local(plan));

	if (must_store_values(plan) || plan->has_effects)
		return WAY_RESULT;
	if (may_move_rows || plan->own_output != OWN_OUTPUT_NOWHERE ||
		(plan->query->keyed ? plan->order.can_change : !can_walk_identity(plan)) || ranks_changed_rows(plan))
		return plan->identity ? WAY_LIST : WAY_RESULT;
	return WAY_DIRECT;
}

bool
asks_for_copy(const Arrangement *plan)
{
	return plan->reader->materializes || (plan->reader->runs_once && plan->environment->workers > 1);
}

static bool
reads_tables(const Arrangement *plan)
{
	return table_uses_of((Node *) plan->query->analyzed, USED_BY_READER) != NIL ||
		may_read_unnamed_tables(list_make1(plan->query->analyzed));
}

/*
 * A copy that was asked for, and what a reader has taken from a queue, are data to
 * load.  A sum is not: it stands for rows that go on changing along with their total.
 */
bool
may_be_outdated(const Arrangement *plan)
{
	if (plan->reader->materializes || plan->has_effects)
		return OidIsValid(plan->source) && sums_up_rows(plan->query);
	return reads_tables(plan);
}

bool
can_recompute(const Arrangement *plan)
{
	RangeTblEntry *source = source_entry_of(plan->query, &plan->order);

	return plan->identity != NULL && source != NULL && !plan->reader->materializes &&
		(sums_up_rows(plan->query) || !adds_place_of(plan->query, source));
}

bool
may_write_outdated_items(const Arrangement *plan)
{
	return can_recompute(plan) && !ranks_rows(plan->query->analyzed) && needs_current_items(plan->environment);
}

/* Items that do not show which row they are from can be read again only through a list. */
static bool
needs_list_to_stay_current(const Arrangement *plan)
{
	return plan->identity != NULL && plan->identity->item_columns == NULL && may_write_outdated_items(plan) &&
		(plan->query->keyed == NULL || plan->order.can_change || plan->moves_rows);
}

/* A copy is of no use if each chunk must read its rows again. */
static bool
needs_list_for_copy(const Arrangement *plan)
{
	return plan->identity != NULL && asks_for_copy(plan) && (plan->overwrites || may_write_outdated_items(plan));
}

/*
 * A cursor without a key can resume only if the rows that are done have not
 * changed, and a trigger might change them.  One that calls a volatile function
 * might not give its rows a second time.
 */
static Way
choose_for_cursor(const Arrangement *plan)
{
	if ((plan->overwrites && plan->identity != NULL) || needs_list_to_stay_current(plan) || needs_list_for_copy(plan))
		return WAY_LIST;
	if (asks_for_copy(plan) || plan->overwrites || plan->changes_reads ||
		(OidIsValid(plan->source) && calls_unknown_code((Node *) plan->query->analyzed)) ||
		(plan->query->keyed != NULL ? plan->order.can_change : footprint_is_open(plan->footprint)))
		return WAY_RESULT;
	return WAY_DIRECT;
}

Way
way_of_bounds(Jsonb *bounds)
{
	const char *way = row_list_way(bounds);

	if (way == NULL)
		return WAY_DIRECT;
	if (strcmp(way, STORED_RESULT) != 0 && strcmp(way, IDENTITY_LIST) != 0)
		report_unfit_checkpoint("The step was begun as another kind of step.");
	return strcmp(way, STORED_RESULT) == 0 ? WAY_RESULT : WAY_LIST;
}

/* A step that has begun to read its rows in chunks must go on so. */
static bool
reader_has_effects(const Arrangement *plan)
{
	const ItemEnvironment *environment = plan->environment;
	Jsonb	   *bounds = environment->bounds;

	if (plan->reader->rising_key != NULL || (bounds != NULL && way_of_bounds(bounds) != WAY_RESULT))
		return false;
	return footprint_reader_writes(plan->footprint) || (bounds != NULL && json_bool(bounds, "has_effects", false)) ||
		(environment->cannot_redo && calls_unknown_code((Node *) plan->query->analyzed));
}

/*
 * What a function reads or writes shows only as it runs.  After this error, a
 * step that has changed nothing is planned anew.
 */
static Way
way_taken(const Arrangement *plan)
{
	const ItemEnvironment *environment = plan->environment;
	Way			way = way_of_bounds(environment->bounds);

	if (environment->replay_id != 0)
		return way;
	if (way == WAY_RESULT && !environment->has_workers && needs_list_for_copy(plan) &&
		step_has_changed_nothing(environment->step_id))
		report_unfit_checkpoint("The step has turned out to depend on rows that its reader has copied.");
	if (way != WAY_RESULT && must_store_values(plan) &&
		(step_has_changed_nothing(environment->step_id) || has_unforeseen_read(plan->query, plan->footprint)))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot go on with the step, since its reader has turned out to read what it writes"),
				 errdetail("A function makes the read, which did not show when the step began."),
				 errhint("Close this instance with stride.abandon_job().  Then make the read in the reader's own SQL, "
						 "or in the processor.")));
	return way;
}

Arrangement
survey_reader(const QueryReader *reader, const ItemEnvironment *environment)
{
	Arrangement plan = {reader, reader->query, environment, environment->footprint, row_order_of(reader->query)};
	RangeTblEntry *source = source_entry_of(plan.query, &plan.order);
	const ReaderQuery *unlimited = without_limit(plan.query);

	declare_stored_reads(environment);
	if (environment->bounds == NULL)
		declare_foreseen_reads(plan.query, environment->footprint);
	plan.source = source ? source->relid : InvalidOid;
	survey_step(&plan);

	/* A row that moves or is added goes past the end of an incremental run, and belongs to the next. */
	if (reader->rising_key != NULL)
		plan.moves_rows = plan.order.can_change = false;
	plan.has_effects = reader_has_effects(&plan);
	plan.identity = usable_identity(&plan);
	plan.locking_clauses = reader->locking_clauses;
	if (plan.locking_clauses == NIL && plan.identity != NULL && !reader->runs_once)
		plan.locking_clauses = locks_for_live_copy(plan.identity->rows, plan.source, plan.footprint);
	if (unlimited != plan.query)
	{
		QueryReader *variant = memcpy(palloc(sizeof(QueryReader)), reader, sizeof(QueryReader));
		Arrangement *survey = palloc(sizeof(Arrangement));

		variant->query = unconstify(ReaderQuery *, unlimited);
		*survey = survey_reader(variant, environment);
		plan.unlimited = survey;
	}
	return plan;
}

Way
choose_way(const Arrangement *plan)
{
	if (plan->environment->bounds != NULL)
		return way_taken(plan);
	if (plan->reader->rising_key != NULL)
		return WAY_DIRECT;
	return plan->reader->runs_once ? choose_for_cursor(plan) : choose_for_paging(plan);
}
