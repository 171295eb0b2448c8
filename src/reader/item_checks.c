/*
 * item_checks.c
 *		Choosing what keeps the items of a reader that runs once from overwriting newer values.
 *
 * A session may change both a row that an item came from and the row that the item
 * is for.  An item is suspect if the second has changed, or cannot be found.  It is
 * then computed again if it has an identity, and otherwise has to be confirmed.
 */
#include "postgres.h"

#include "base/json.h"
#include "query/analysis.h"
#include "reader/item_checks.h"
#include "reader/written_rows.h"

/* A limit picks rows once, and has no part in looking one of them up. */
static const Arrangement *
plan_for_lookups(const Arrangement *plan)
{
	return plan->unlimited ? plan->unlimited : plan;
}

/*
 * Where the step's own writes change what the reader gives, running it again tells
 * nothing.  Those items are guarded by the check on the rows of the table that was read.
 */
static bool
can_check_all_items(const Arrangement *plan)
{
	const Arrangement *lookups = plan_for_lookups(plan);

	return may_be_outdated(plan) && !plan->reader->materializes && !plan->has_effects &&
		lookups->own_output == OWN_OUTPUT_NOWHERE && (lookups->identity != NULL || !(plan->overwrites || plan->changes_reads));
}

bool
checks_all_items(const Arrangement *plan)
{
	return can_check_all_items(plan) && needs_current_items(plan->environment) && !may_write_outdated_items(plan);
}

bool
may_come_to_check_all(const Arrangement *plan)
{
	return can_check_all_items(plan) && (footprint_is_open(plan->footprint) || checks_all_items(plan));
}

bool
checks_unread_tables(const Arrangement *plan)
{
	return plan->replaces_values && may_be_outdated(plan) && !checks_all_items(plan) &&
		can_check_unread_tables(plan->environment, plan->query->desc);
}

/* Ranks that are computed again in every chunk would not fit together. */
static bool
recomputes(const Arrangement *plan)
{
	const Arrangement *lookups = plan_for_lookups(plan);

	if (must_store_values(plan))
		return lookups->identity != NULL && !plan->reader->materializes;
	if (checks_all_items(plan))
		return can_recompute(lookups) && !ranks_rows(lookups->query->analyzed);
	return can_recompute(lookups) && (checks_unread_tables(plan) || (lookups != plan && plan->overwrites));
}

static Recompute *
open_recompute(const Arrangement *plan, const ReaderQuery *query, List *keys)
{
	RowOrder	order = row_order_of(query);
	RowIdentity *identity = row_identity_of(query, &order);
	Recompute  *recompute;

	if (identity == NULL || identity->item_columns == NULL)
		return NULL;
	foreach_ptr(TableUse, write, plan->footprint->uses)
	{
		if (write->is_target && write->query != NULL)
			keys = list_concat_copy(keys, written_rows_of(plan->environment, write->table).keys);
	}
	recompute = recompute_create(identity, keys,
								 must_store_values(plan) && identity->is_primary_key && !step_may_disqualify_rows(query, plan->footprint));
	if (must_store_values(plan))
		recompute_minds_own_output(recompute, find_exposed_values(query, &order, plan->environment), plan->environment);
	return recompute;
}

static const ShownKey *
key_of_table(List *keys, Oid table)
{
	foreach_ptr(ShownKey, key, keys)
	{
		if (key->table == table)
			return key;
	}
	return NULL;
}

ItemChecks
plan_item_checks(const Arrangement *plan, const ReaderQuery *query, List *keys)
{
	ItemChecks	checks = {.columns = query->desc, .suspects_all = checks_all_items(plan)};
	bool		is_random = picks_rows_at_random(plan_for_lookups(plan));

	if (checks.suspects_all && is_random)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot keep the step from writing outdated items"),
				 errdetail("The reader picks its rows at random, and the step cannot see which rows its items overwrite."),
				 errhint("Pick the rows with ORDER BY random() and LIMIT.  "
						 "To write the items as they were, use a cursor_reader with materialize => true.")));
	checks.can_suspect_all = can_check_all_items(plan) && !is_random;
	if (recomputes(plan))
		checks.recompute = open_recompute(plan, without_limit(query), keys);
	if (checks.recompute == NULL && !plan->has_effects && !is_random && (checks.suspects_all || checks_unread_tables(plan)))
		checks.confirmation = query_confirmation_create(query, plan->query->desc->natts, key_of_table(keys, plan->source),
														plan->footprint);
	return checks;
}

/* Where a chunk cannot be done again, a call may have effects that the footprint does not show. */
ItemChecks
plan_unseen_item_checks(CountedReader *reader, const ItemEnvironment *environment)
{
	ItemChecks	checks = {.columns = reader->base.desc};

	if (environment->cannot_redo || json_bool(environment->bounds, "has_effects", false))
		return checks;
	checks.can_suspect_all = !OidIsValid(footprint_hidden_conflict(environment->footprint));
	checks.suspects_all = checks.can_suspect_all && needs_current_items(environment);
	checks.confirmation = confirmation_create(reader, reader->base.desc, environment->footprint);
	return checks;
}
