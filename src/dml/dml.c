/*
 * dml.c
 *		One statement, run chunk by chunk.
 *
 * Chunks that each run the whole statement on some rows of one source do what it
 * would if each result row comes from rows of one key (shape.c), if all else that
 * it reads is the same every time (repeats.c), and if no chunk sees what another
 * wrote (rereads.c, foreign_keys.c).  They go by ranges of a key or by a list of
 * rows, whichever is safe and quick.  For any other statement, what it reads is
 * computed once and stored.
 *
 * Once a step has begun, its bounds say which way it took.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "dml/dml.h"
#include "dml/foreign_keys.h"
#include "dml/key.h"
#include "dml/list_query.h"
#include "dml/repeats.h"
#include "dml/rereads.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/clock.h"
#include "query/tree.h"
#include "rows/passes.h"
#include "rows/table_keys.h"

/* A table up to this size may be scanned by every chunk. */
#define MAX_UNINDEXED_BYTES (32.0 * 1024 * 1024)

/* The way of bounds that refer to no list. */
#define KEY_RANGES "ranges"

typedef struct DmlOpening
{
	DmlStep    *dml;
	const StepDefinition *step;
	const char *way;			/* that the step has taken, or NULL */
	const char *key_text;
	const char *obstacle;		/* the first that was met */
	const char *hint;
} DmlOpening;

static bool
may_take(const DmlOpening *opening, const char *way)
{
	return opening->way == NULL || strcmp(opening->way, way) == 0;
}

/* Remembers the first obstacle, for the refusal or for the reason that dry_run shows. */
static bool
is_blocked_by(DmlOpening *opening, const char *obstacle)
{
	if (opening->obstacle == NULL)
		opening->obstacle = obstacle;
	return obstacle != NULL;
}

static List *
writes_of(const DmlPlan *plan)
{
	return list_concat(list_concat_copy(plan->statement->uses, plan->environment->footprint->uses),
					   foreign_key_changes(plan->statement));
}

/* A trigger or function counts only once it has been seen to assign the key or to insert. */
static const char *
moved_row_obstacle(const DmlPlan *plan)
{
	const Source *source = plan->source;

	if (key_is_assigned(source, plan->key, writes_of(plan)))
		return "that assigns its key";
	foreach_ptr(TableUse, use, plan->environment->footprint->uses)
	{
		if (use->user == USED_BY_FUNCTION && use->inserts && use_covers_table(use, source->entry->relid))
			return psprintf("whose triggers or functions insert into \"%s\"", get_rel_name(source->entry->relid));
	}
	return NULL;
}

/* A primary key that the role may not read is of no more use than one that a view hides. */
static bool
can_read_primary_key(const Source *source)
{
	List	   *key = primary_key_of(source);

	foreach_ptr(KeyPart, part, key)
	{
		if (!may_select_column(source->entry->relid, part->column))
			return false;
	}
	return key != NIL;
}

/* Once a step has begun by ranges, only rows that move stop it; the table may grow or lose an index. */
static const char *
range_obstacle(const DmlOpening *opening, const DmlPlan *plan)
{
	const Source *source = plan->source;
	const char *table = get_rel_name(source->entry->relid);
	const char *obstacle;

	if (plan->key == NIL)
		return psprintf("over \"%s\", which has no primary key", table);
	if ((obstacle = moved_row_obstacle(plan)) != NULL || opening->way != NULL)
		return obstacle;
	if (can_read_primary_key(source) && !key_is_primary(source, plan->key) && !source_is_remote(source))
		return psprintf("over \"%s\" by a key that another session could change", table);
	if (unindexed_pages(source, ((KeyPart *) linitial(plan->key))->column) * BLCKSZ > MAX_UNINDEXED_BYTES)
		return psprintf("over \"%s\" by a key that has no index", table);
	return NULL;
}

/* NULL if the statement itself calls for a key that will not do. */
static const char *
range_hint(const DmlPlan *plan)
{
	List	   *own_key;

	if (!can_read_primary_key(plan->source) || key_is_primary(plan->source, plan->key))
		return "Give the table a primary key, or name indexed columns that nothing changes in \"key\".";
	if (choose_key(plan->source, NULL, &own_key) == NULL && key_is_primary(plan->source, own_key))
		return "Leave out \"key\", so that the primary key is used.";
	return plan->statement->query->commandType == CMD_MERGE ? "Write its source as one subquery: USING (SELECT ...) AS s." : NULL;
}

/*
 * The rows of a source that is only read are not locked, so repeatable read must
 * keep their ctids valid.  That level is safe only for a plain INSERT.
 */
static bool
can_list(const DmlOpening *opening, const DmlPlan *plan)
{
	const Query *query = plan->statement->query;

	if (!source_is_target(plan->source) &&
		(query->commandType != CMD_INSERT || query->onConflict != NULL || query->hasModifyingCTE ||
		 opening->step->isolation == XACT_READ_COMMITTED ||
		 (opening->way == NULL && footprint_is_open(plan->environment->footprint))))
		return false;
	foreach_ptr(Grouping, grouping, find_groupings(plan->source))
	{
		foreach_ptr(KeyPart, part, grouping->obstacle ? primary_key_of(plan->source) : NIL)
		{
			if (!bms_is_member(part->column, grouping->columns))
				return false;
		}
		if (plan->key == NIL && grouping->obstacle != NULL)
			return false;
	}
	return order_obstacle(plan->statement, plan->source, NIL, 1) == NULL && source_can_be_listed(plan->source);
}

/*
 * Only listed rows are locked before the statement reads other tables for them,
 * and are safe from what a trigger does to their table.
 */
static bool
prefers_list(const DmlPlan *ranges, const DmlPlan *list)
{
	const Source *source = ranges->source;
	AttrNumber	first = ((KeyPart *) linitial(ranges->key))->column;

	if (source_is_target(source) &&
		(footprint_is_open(ranges->environment->footprint) || find_lookups(ranges->statement, source) != NIL ||
		 may_read_unnamed_tables(list_make1(ranges->statement->rewritten))))
		return true;
	if (ranges->environment->checking || table_pages(source->entry->relid) < SMALL_TABLE_PAGES)
		return false;
	return passes_wanted(list) > 1 || unindexed_pages(source, first) >= 0 || ranges_are_wasteful(ranges) ||
		(list->key == NIL && (!column_follows_pages(source->entry->relid, first) ||
							  (source_is_target(source) && !most_rows_qualify(ranges))));
}

/* Opens the parts, if chunks can each run the whole statement on rows of this source. */
static bool
try_source(DmlOpening *opening, const Source *source, const char *key_text)
{
	DmlStep    *dml = opening->dml;
	DmlPlan		ranges = dml->plan;
	DmlPlan		list;
	bool		can_range;

	ranges.source = source;
	if (is_blocked_by(opening, shape_obstacle(source)) ||
		is_blocked_by(opening, repeat_obstacle(ranges.statement, source)) ||
		is_blocked_by(opening, choose_key(source, key_text, &ranges.key)) ||
		is_blocked_by(opening, order_obstacle(ranges.statement, source, ranges.key, opening->step->workers)) ||
		is_blocked_by(opening, hidden_obstacle(ranges.statement, source, ranges.environment->footprint)))
		return false;
	list = ranges;
	list.key = key_text ? ranges.key : NIL;
	can_range = may_take(opening, KEY_RANGES) && range_obstacle(opening, &ranges) == NULL;

	if (may_take(opening, LISTED_ROWS) && can_list(opening, &list) && (!can_range || prefers_list(&ranges, &list)))
	{
		dml->plan = list;
		dml->parts = listed_open(&dml->plan);
		return true;
	}
	if (!can_range)
	{
		is_blocked_by(opening, may_take(opening, KEY_RANGES) ? range_obstacle(opening, &ranges) : NULL);
		opening->hint = range_hint(&ranges);
		return false;
	}
	dml->plan = ranges;
	dml->parts = ranges_open(&dml->plan);
	return true;
}

/* "key" chooses among the sources, and is an error if none has its columns. */
static List *
sources_with_key(List *sources, const char *key_text)
{
	List	   *fitting = NIL;
	List	   *key;

	foreach_ptr(Source, source, sources)
	{
		if (key_text == NULL || source_has_key(source, key_text))
			fitting = lappend(fitting, source);
	}
	if (fitting == NIL && sources != NIL)
		choose_key(linitial(sources), key_text, &key);
	return fitting;
}

/* Each chunk would call a function in FROM again, and might get other rows from it. */
static const char *
statement_obstacle(const DmlOpening *opening)
{
	const DmlStatement *statement = opening->dml->plan.statement;
	const char *obstacle = reread_obstacle(statement);

	foreach_ptr(RangeTblEntry, entry, opening->way || statement->query->hasModifyingCTE ? NIL :
				query_find((Node *) statement->rewritten, T_RangeTblEntry))
	{
		if (obstacle == NULL && entry->rtekind == RTE_FUNCTION && !contain_var_clause((Node *) entry->functions) &&
			!contain_vars_of_level((Node *) entry->functions, 1) && may_read_unnamed_tables(entry->functions))
			obstacle = "that takes rows from a function";
	}
	return obstacle ? obstacle : foreign_key_obstacle(statement);
}

static bool
try_sources(DmlOpening *opening, List *sources, const Source *target)
{
	if (is_blocked_by(opening, statement_obstacle(opening)))
		return false;
	foreach_ptr(Source, source, sources)
	{
		if (try_source(opening, source, opening->key_text))
			return true;
	}

	/* The target gives the same result, so it may stand in for an "over" or "key" that will not do. */
	return target != NULL && (sources == NIL || !source_is_target(linitial(sources))) && try_source(opening, target, NULL);
}

static bool
try_decided(DmlOpening *opening, const Source *target, bool decides_all)
{
	DmlStep    *dml = opening->dml;

	if (target == NULL || !source_can_be_listed(target) ||
		foreign_key_updates_target(dml->plan.statement, target->entry->relid) ||
		!may_take(opening, decides_all ? ALL_DECIDED_ROWS : DECIDED_ROWS))
		return false;
	dml->plan.source = target;
	dml->plan.key = NIL;
	if (opening->key_text != NULL && json_text(opening->step->options, "over") == NULL)
		choose_key(target, opening->key_text, &dml->plan.key);
	dml->parts = decided_open(&dml->plan, decides_all);
	dml->reads_anew = false;
	return true;
}

static bool
try_result(DmlOpening *opening)
{
	DmlStep    *dml = opening->dml;
	CmdType		command = dml->plan.statement->query->commandType;

	if ((command != CMD_INSERT && command != CMD_MERGE) || !may_take(opening, SOURCE_ROWS))
		return false;
	dml->plan.source = NULL;
	dml->parts = result_open(&dml->plan);
	dml->reads_anew = false;
	return dml->parts.reader != NULL;
}

pg_noreturn static void
refuse(const DmlOpening *opening)
{
	const char *obstacle = opening->obstacle ? opening->obstacle : "that has no table to take its rows from";

	if (opening->way != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot go on with the step in the way that it was begun"),
				 opening->obstacle ? errdetail("That way does not suit a statement %s.", obstacle) :
				 errdetail("The statement or its table is no longer of the same kind."),
				 errhint("Put back what changed and restart the job, or close this instance with "
						 "stride.abandon_job() and run the statement on the rows that are left.")));
	refuse_statement(obstacle, opening->hint ? opening->hint :
					 "Store what it reads in a table first, with a statement of its own.  Or run it whole, in a tasklet.");
}

static void
choose_way(DmlOpening *opening)
{
	DmlStep    *dml = opening->dml;
	const DmlStatement *statement = dml->plan.statement;
	const Footprint *footprint = dml->plan.environment->footprint;
	List	   *sources = sources_with_key(find_sources(statement, json_text(opening->step->options, "over")),
										   opening->key_text);
	Source	   *target = target_as_source(statement);
	bool		decides_all;

	dml->reads_anew = true;
	if ((may_take(opening, KEY_RANGES) || may_take(opening, LISTED_ROWS)) && try_sources(opening, sources, target))
	{
		/* A chunk ends with its pass, so it cannot grow large enough to make up for a scan of another table. */
		if (opening->way == NULL && !dml->plan.environment->checking && dml->parts.reader->lists_first &&
			passes_wanted(&dml->plan) > 1 && find_lookups(statement, dml->plan.source) != NIL &&
			lookups_are_wasteful(&dml->plan) && try_decided(opening, target, true))
			dml->reason = "Each chunk would otherwise read another table whole.";
		return;
	}

	decides_all = opening->way ? strcmp(opening->way, ALL_DECIDED_ROWS) == 0 :
		target != NULL && hidden_obstacle(statement, target, footprint) != NULL;
	if (!try_decided(opening, target, decides_all) && !try_result(opening))
		refuse(opening);
	if (opening->obstacle != NULL)
		dml->reason = psprintf("Ranges of a key do not suit a statement %s.", opening->obstacle);
}

static int
count_row_policies(Query *statement)
{
	int			count = 0;

	foreach_ptr(Query, query, writing_queries(list_make1(statement)))
		count += list_length(rt_fetch(query->resultRelation, query->rtable)->securityQuals);
	return count;
}

/* A statement that reads no column is not bound by the policies for SELECT, but a chunk reads the key. */
static void
check_row_security(const DmlStep *dml)
{
	if (count_row_policies(linitial(statement_queries(linitial(dml->parts.writer->statements)))) >
		count_row_policies(dml->plan.statement->rewritten))
		refuse_statement("that may change rows which row security does not let it read",
						 "To change only the rows that you can read, add a condition on a column, "
						 "such as \"id IS NOT NULL\".");
}

static void
check_merge_actions(const DmlStatement *statement)
{
	foreach_ptr(MergeAction, action, statement->query->mergeActionList)
	{
		if (merge_action_is_by_source(action))
			refuse_statement("with WHEN NOT MATCHED BY SOURCE",
							 "Do that action in a second statement: an UPDATE or DELETE with NOT EXISTS.");
	}
}

static Oid
source_table(const DmlStep *dml)
{
	List	   *uses = table_uses_of(dml->plan.source ? (Node *) source_query(dml->plan.source) :
									 (Node *) statement_queries(linitial(dml->parts.reader->statements)), USED_TO_FIND_ROWS);

	return uses ? ((TableUse *) linitial(uses))->table : InvalidOid;
}

/* A list of the target's rows has that table first.  Each chunk tests the conditions on it alone again. */
static Query *
stored_query(const DmlStep *dml)
{
	Query	   *query = linitial(statement_queries(linitial(dml->parts.reader->statements)));
	List	   *tested_once = NIL;

	foreach_ptr(Node, condition, conjuncts_of(query->jointree->quals))
	{
		Bitmapset  *tables = NULL;

		foreach_ptr(Var, column, pull_vars_of_level(condition, 0))
			tables = bms_add_member(tables, column->varno);
		if (dml->plan.source == NULL || !bms_equal(tables, bms_make_singleton(1)))
			tested_once = lappend(tested_once, condition);
	}
	query->jointree->quals = tested_once ? (Node *) make_ands_explicit(tested_once) : NULL;
	return query;
}

static void
open_statement(void *arg)
{
	DmlOpening *opening = arg;
	DmlStep    *dml = opening->dml;
	const ItemEnvironment *environment = dml->plan.environment;
	Bindings   *params = bindings_copy(environment->params);
	Reader	   *reader;

	params->launched_at = environment->launched_at;
	dml->plan.statement = dml_statement_analyze(json_required_text(opening->step->options, "sql"), params);
	check_merge_actions(dml->plan.statement);
	check_hidden_updates(dml->plan.statement, environment->footprint);
	footprint_expect(environment->footprint, list_make1(dml->plan.statement->rewritten));
	choose_way(opening);
	check_row_security(dml);
	if (environment->checking)
		warn_of_foreign_keys(dml->plan.statement);

	reader = dml->parts.reader;
	reader->source = source_table(dml);
	reader->stored_query = dml->reads_anew ? NULL : stored_query(dml);
	if (dml->reason != NULL)
		reader->way = psprintf("%s  %s", reader->way, dml->reason);
	dml->parts.writer->filters_items = true;
	footprint_declare(environment->footprint, statement_queries(linitial(reader->statements)), USED_TO_FIND_ROWS);
}

DmlStep *
dml_open(const StepDefinition *step, const ItemEnvironment *environment)
{
	DmlStep    *dml = palloc0(sizeof(DmlStep));
	DmlOpening	opening = {dml, step, .key_text = json_text(step->options, "key")};

	dml->plan.environment = environment;
	dml->plan.skips_items = step->faults.skip != NIL;
	if (environment->bounds != NULL)
		opening.way = row_list_way(environment->bounds) ? row_list_way(environment->bounds) : KEY_RANGES;
	run_as_of(environment->launched_at, open_statement, &opening);
	return dml;
}

bool
dml_is_outdated(const DmlStep *dml)
{
	const DmlPlan *plan = &dml->plan;

	check_hidden_updates(plan->statement, plan->environment->footprint);
	return dml->reads_anew &&
		(hidden_obstacle(plan->statement, plan->source, plan->environment->footprint) != NULL ||
		 (!dml->parts.reader->lists_first && moved_row_obstacle(plan) != NULL));
}

SelectStmt *
dml_select_row_names(const DmlStep *dml, const char *sql)
{
	DmlPlan		plan = {dml_statement_analyze(sql, dml->plan.statement->params), dml->plan.environment};
	List	   *targets = NIL;

	foreach_ptr(Source, source, dml->plan.source ? find_sources(plan.statement, NULL) : NIL)
	{
		if (plan.source == NULL && source->entry->relid == dml->plan.source->entry->relid)
			plan.source = source;
	}
	if (plan.source == NULL)
		return NULL;
	foreach_ptr(SortBy, sort, key_sort_list(plan.source, primary_key_of(plan.source), true))
		targets = lappend(targets, make_target(sort->node, NULL));
	return select_source_rows(&plan, targets ? targets : list_make1(make_target(source_column(plan.source, NULL), NULL)));
}
