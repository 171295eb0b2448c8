/*
 * arrange.c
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
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/values.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/plans.h"
#include "query/tree.h"
#include "reader/arrange.h"
#include "reader/counted.h"
#include "reader/function_reads.h"
#include "reader/identity_list.h"
#include "reader/incremental.h"
#include "reader/own_output.h"
#include "reader/stored_result.h"
#include "reader/written_rows.h"
#include "repository/steps.h"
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
	List	   *locking_clauses;
	OwnOutput	own_output;

	bool		has_effects;	/* its query changes data, so no row may be computed twice */
	bool		overwrites;		/* a table that the reader reads */
	bool		replaces_values;	/* or deletes rows, in any table */
	bool		changes_reads;
	bool		moves_rows;		/* it assigns the key, or inserts into the source */
} Arrangement;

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

/* A list that has been stored keeps its columns and its order, whatever has become of the table. */
static ListLayout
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

/* A reader that asks for locks, or for what is new, is to have each row as the chunk finds it. */
static bool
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

/* Workers can share a cursor only through a copy. */
static bool
asks_for_copy(const Arrangement *plan)
{
	return plan->reader->materializes || (plan->reader->runs_once && plan->environment->workers > 1);
}

/*
 * An item that is written over a row of a table that the reader does not read
 * can still be outdated, as a sum is once a session has changed a part and the
 * total.  But rows without a key, and a copy that was asked for, are data to load.
 */
static bool
may_be_outdated(const Arrangement *plan)
{
	return OidIsValid(plan->source) &&
		(sums_up_rows(plan->query) || (plan->identity != NULL && plan->identity->is_primary_key && !plan->reader->materializes));
}

static bool
overwrites_unread_table(const Arrangement *plan)
{
	return plan->replaces_values && may_be_outdated(plan) && can_check_unread_tables(plan->environment, plan->query->desc);
}

/* If we cannot tell which items are outdated, all must be computed again.  A window would take all rows each time. */
static bool
may_write_outdated_items(const Arrangement *plan)
{
	return !plan->reader->materializes && may_be_outdated(plan) && !ranks_rows(plan->query->analyzed) &&
		(has_uncheckable_write(plan->environment) || footprint_needs_current_items(plan->footprint));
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

static RowLocks *
locks_for(const Arrangement *plan, const KeyedQuery *keyed)
{
	return row_locks_create(keyed, plan->locking_clauses, plan->footprint,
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
	ListLayout	layout;
	Reader	   *reader;

	if (plan->identity == NULL)
	{
		check_plan_still_holds(plan->environment);
		report_unfit_checkpoint("The step was begun with a list of rows, which its reader cannot look up now.");
	}
	width = plan->identity->rows->keyset->count;
	columns = palloc(width * sizeof(int));
	for (int i = 0; i < width; i++)
		columns[i] = i;
	layout = list_layout(plan);
	reader = read_anew(plan, identity_list_create(plan->query, plan->identity, layout, plan->environment), columns,
					   plan->identity->rows);
	if (layout.has_places)
		current_rows_use_places(reader, plan->query);
	return reader;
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

/* A copy that was asked for does not depend on its source any more. */
static Recompute *
open_recompute(const Arrangement *plan, const ReaderQuery *query, List *keys)
{
	RowOrder	order = row_order_of(query);
	RowIdentity *identity = row_identity_of(query, &order);

	if (plan->identity == NULL || identity == NULL || identity->item_columns == NULL || plan->reader->materializes)
		return NULL;
	foreach_ptr(TableUse, write, plan->footprint->uses)
	{
		if (write->is_target && write->query != NULL)
			keys = list_concat_copy(keys, written_rows_of(plan->environment, write->table).keys);
	}
	return recompute_create(identity, keys,
							must_store_values(plan) && identity->is_primary_key && !step_may_disqualify_rows(query, plan->footprint));
}

static TupleDesc
columns_with_key(const ReaderQuery *query)
{
	return query->keyed ? statement_columns(query->keyed->ordered) : query->desc;
}

static Reader *
open_checked(const Arrangement *plan)
{
	List	   *keys = shown_keys(plan->query);
	ReaderQuery *query = with_row_keys(plan->query, &keys);
	ItemChecks	checks = {overwrite_checks(plan->environment, query->desc, keys, true), query->desc,
	open_recompute(plan, query, keys)};

	/* As in open_direct(), a paging reader without a key goes by the identity of its rows. */
	if (query->keyed == NULL && !plan->reader->runs_once)
	{
		RowOrder	order = row_order_of(query);

		query->keyed = row_identity_of(query, &order)->rows;
	}
	return checked_reader_create(open_direct(plan, query, true), columns_with_key(query), plan->query->desc->natts, &checks);
}

/* A function or trigger may yet show that the stored rows must be read again, by a key that the items lack. */
static bool
may_need_row_keys(const Arrangement *plan)
{
	return footprint_is_open(plan->footprint) && !plan->reader->materializes && plan->identity != NULL &&
		plan->identity->is_primary_key && plan->identity->item_columns == NULL;
}

/* It may give the plan an identity by columns that only the stored rows have. */
static Reader *
open_result(Arrangement *plan)
{
	Jsonb	   *bounds = plan->environment->bounds;
	const ReaderQuery *query = plan->query;
	ResultSource source = {.shown_columns = query->desc->natts, .row_keys = shown_keys(query),
	.checks_unread = overwrites_unread_table(plan), .refetches_by_key = query->keyed != NULL && !plan->moves_rows};
	bool		recomputes = source.checks_unread || must_store_values(plan);
	Reader	   *reader;

	if (bounds == NULL && must_store_values(plan))
		check_written_rows_are_known(plan->environment);
	if (bounds ? has_added_keys(row_list_columns(bounds)) :
		recomputes || needs_overwrite_checks(plan->footprint) || may_need_row_keys(plan))
	{
		RowOrder	order;

		query = with_row_keys(query, &source.row_keys);
		order = row_order_of(query);
		if (may_need_row_keys(plan))
			plan->identity = row_identity_of(query, &order);
	}
	source.reader = open_direct(plan, query, true);
	source.columns = columns_with_key(query);
	source.recompute = recomputes ? open_recompute(plan, query, source.row_keys) : NULL;
	reader = stored_result_create(&source, plan->environment);
	reader->stored_query = plan->reader->materializes ? NULL : plan->query->analyzed;
	return reader;
}

/* If the step overwrites or locks the rows of a reader that runs once, each chunk reads its rows again. */
static Reader *
keep_current(const Arrangement *plan, Reader *reader)
{
	const RowIdentity *identity = reader->lists_first && must_store_values(plan) ? NULL : plan->identity;

	if (!reader->reads_once || reader->needs_snapshot)
		return reader;
	if (identity != NULL && (plan->overwrites || plan->locking_clauses != NIL || may_write_outdated_items(plan)))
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

/*
 * A copy that was asked for does not depend on its source, unless its rows are
 * read again.  Workers cannot start over once a function has shown that they must be.
 */
static bool
is_own_data(const Arrangement *plan, const Reader *copy)
{
	return asks_for_copy(plan) && copy->reads_once && !copy->has_gone_items &&
		!(plan->environment->has_workers && plan->identity != NULL && footprint_is_open(plan->footprint));
}

Reader *
arrange_query_reader(Reader *base, const ItemEnvironment *environment)
{
	QueryReader *reader = (QueryReader *) base;
	Arrangement plan = {reader, reader->query, environment, environment->footprint, row_order_of(reader->query)};
	RangeTblEntry *source = source_entry_of(plan.query, &plan.order);
	Reader	   *arranged;
	Way			way;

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
	way = environment->bounds ? way_taken(&plan) : reader->rising_key ? WAY_DIRECT :
		reader->runs_once ? choose_for_cursor(&plan) : choose_for_paging(&plan);

	if (way == WAY_DIRECT)
	{
		check_ranges_still_hold(&plan);
		arranged = keep_current(&plan, open_direct(&plan, plan.query, reader->runs_once));

		/* Without an index for its key, a paging reader runs once too. */
		if (reader->rising_key == NULL && arranged->reads_once && overwrites_unread_table(&plan))
			arranged = open_checked(&plan);
	}
	else
		arranged = way == WAY_LIST ? open_list(&plan) : keep_current(&plan, open_result(&plan));

	/* The order of its chunks decides which rows still qualify. */
	arranged->is_undivided |= way == WAY_LIST && plan.own_output != OWN_OUTPUT_NOWHERE;
	arranged->may_write_twice = calls_unknown_code((Node *) plan.query->analyzed) &&
		(way == WAY_LIST || (way == WAY_DIRECT && !reader->runs_once && reader->rising_key == NULL));
	if (reader->rising_key != NULL)
		arranged = incremental_create(arranged, reader->rising_key, environment);

	/* A result that is counted or stored is not read again, whatever becomes of its tables. */
	if (!arranged->reads_once || arranged->has_gone_items || (way == WAY_DIRECT && plan.query->keyed != NULL) ||
		environment->replay_id != 0)
		arranged->queries = base->queries;

	arranged->source = way == WAY_RESULT && is_own_data(&plan, arranged) ? InvalidOid : plan.source;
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
