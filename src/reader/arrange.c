/*
 * arrange.c
 *		Putting a query's reader together, for the way that has been chosen.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "base/values.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "reader/arrange.h"
#include "reader/counted.h"
#include "reader/incremental.h"
#include "reader/item_checks.h"
#include "reader/later_rows.h"
#include "reader/stored_result.h"
#include "rows/key_pages.h"
#include "rows/row_list.h"

static RowLocks *
locks_for(const Arrangement *plan, const KeyedQuery *keyed)
{
	return row_locks_create(keyed, plan->locking_clauses, plan->footprint, assumes_unseen_writes(plan->environment));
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
	ItemChecks	checks = plan_item_checks(plan, query, keys);

	checks.checks = overwrite_checks(plan->environment, query->desc, keys, checks_unread_tables(plan));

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
	.checks_unread = checks_unread_tables(plan), .refetches_by_key = query->keyed != NULL && !plan->moves_rows};
	Reader	   *reader;

	if (bounds == NULL && must_store_values(plan))
		check_written_rows_are_known(plan->environment);
	if (bounds ? has_added_keys(row_list_columns(bounds)) :
		source.checks_unread || must_store_values(plan) || needs_overwrite_checks(plan->footprint) || may_need_row_keys(plan) ||
		may_come_to_check_all(plan))
	{
		RowOrder	order;

		query = with_row_keys(query, &source.row_keys);
		order = row_order_of(query);
		if (may_need_row_keys(plan))
			plan->identity = row_identity_of(query, &order);
	}
	source.reader = open_direct(plan, query, true);
	source.columns = columns_with_key(query);
	source.checks = plan_item_checks(plan, query, source.row_keys);
	reader = stored_result_create(&source, plan->environment);
	reader->stored_query = plan->reader->materializes ? NULL : plan->query->analyzed;
	return reader;
}

/* If the step overwrites or locks the rows of a reader that runs once, each chunk reads its rows again. */
static Reader *
keep_current(const Arrangement *plan, Reader *reader)
{
	const RowIdentity *identity = reader->lists_first && must_store_values(plan) ? NULL : plan->identity;

	if (!reader->reads_once || (reader->has_row_checks && (plan->identity != NULL || plan->reader->locking_clauses == NIL)))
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
	Arrangement plan = survey_reader(reader, environment);
	Way			way = choose_way(&plan);
	Reader	   *arranged;

	if (way == WAY_DIRECT)
	{
		check_ranges_still_hold(&plan);
		arranged = keep_current(&plan, open_direct(&plan, plan.query, reader->runs_once));

		/* Without an index for its key, a paging reader runs once too. */
		if (arranged->reads_once && (checks_unread_tables(&plan) || checks_all_items(&plan)))
			arranged = open_checked(&plan);
	}
	else
		arranged = way == WAY_LIST ? open_list(&plan) : keep_current(&plan, open_result(&plan));

	/* The order of its chunks decides which rows still qualify. */
	arranged->is_undivided |= way == WAY_LIST && plan.own_output != OWN_OUTPUT_NOWHERE;
	arranged->may_write_twice = calls_unknown_code((Node *) plan.query->analyzed) &&
		(way == WAY_LIST || (way == WAY_DIRECT && !reader->runs_once && reader->rising_key == NULL));
	arranged->later_rows = later_rows_create(&plan, arranged);
	if (reader->rising_key != NULL)
		arranged = incremental_create(arranged, reader->rising_key, environment);

	/* A result that is counted or stored is not read again, whatever becomes of its tables. */
	if (!arranged->reads_once || arranged->has_gone_items || (way == WAY_DIRECT && plan.query->keyed != NULL) ||
		environment->replay_id != 0)
		arranged->queries = base->queries;

	arranged->source = way == WAY_RESULT && is_own_data(&plan, arranged) ? InvalidOid : plan.source;
	arranged->can_be_outdated = arranged->reads_once && may_come_to_check_all(&plan);
	base->loads_data = !may_be_outdated(&plan);
	return arranged;
}

Reader *
arrange_unseen_query(Reader *reader, bool materializes, const ItemEnvironment *environment)
{
	bool		is_stored;
	bool		checks_unread;
	ItemChecks	checks = {.columns = reader->desc};

	reader->loads_data = materializes;
	declare_stored_reads(environment);
	is_stored = environment->bounds ? way_of_bounds(environment->bounds) == WAY_RESULT :
		materializes || environment->workers > 1 || OidIsValid(footprint_hidden_conflict(environment->footprint));
	if (!materializes)
		checks = plan_unseen_item_checks((CountedReader *) reader, environment);
	checks_unread = checks.confirmation != NULL && !checks.suspects_all && can_check_unread_tables(environment, reader->desc);
	if (is_stored)
		reader = stored_result_create(&(ResultSource) {reader, reader->desc, reader->desc->natts, NIL, checks_unread, checks},
									  environment);
	if (!reader->has_row_checks && needs_overwrite_checks(environment->footprint))
		check_plan_still_holds(environment);
	if (!is_stored && (checks_unread || checks.suspects_all))
	{
		checks.checks = overwrite_checks(environment, reader->desc, NIL, checks_unread);
		reader = checked_reader_create(reader, reader->desc, reader->desc->natts, &checks);
	}
	reader->can_be_outdated = checks.can_suspect_all;
	return reader;
}
