/*
 * shape.c
 *		What the queries between a statement and its source do across rows.
 *
 * Filters and joins treat each row of the source alone.  All else either
 * brings rows together, which limits the choice of a key, or cannot be split.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "dml/shape.h"
#include "query/analysis.h"
#include "query/tree.h"

/* The column that an expression of this query shows unchanged, or NULL. */
static Var *
bare_column(Query *query, Node *expression)
{
	Var		   *column = (Var *) strip_lossless_casts(expression);
	RangeTblEntry *entry;
	List	   *grouped;

	if (column == NULL || !IsA(column, Var) || column->varlevelsup > 0 || column->varattno <= 0)
		return NULL;
	entry = rt_fetch(column->varno, query->rtable);
	if (entry->rtekind == RTE_JOIN)
		return bare_column(query, list_nth(entry->joinaliasvars, column->varattno - 1));
	grouped = rte_group_expressions(entry);
	return grouped ? bare_column(query, list_nth(grouped, column->varattno - 1)) : column;
}

/* The source's column behind an expression of the first of these levels, or NULL. */
static Var *
source_column_behind(List *levels, Node *expression)
{
	Level	   *level = linitial(levels);
	Var		   *column = bare_column(level->query, expression);
	Query	   *inner;

	if (column == NULL || column->varno != level->entry)
		return NULL;
	if (list_length(levels) == 1)
		return column;
	inner = ((Level *) lsecond(levels))->query;
	return source_column_behind(list_copy_tail(levels, 1),
								(Node *) get_tle_by_resno(inner->returningList ? inner->returningList :
														  inner->targetList, column->varattno)->expr);
}

/* If this operator finds two values equal, does the order of the key put them in one chunk? */
static bool
keeps_keys_apart(const Var *column, Oid operator_id, Oid collation)
{
	Oid			type = getBaseType(column->vartype);
	Oid			family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	if (OidIsValid(collation) && collation != column->varcollid &&
		!get_collation_isdeterministic(collation))
		return false;
	if (type_is_integer(type))
		return get_mergejoin_opfamilies(operator_id) != NIL;
	return get_op_opfamily_strategy(operator_id, family) == BTEqualStrategyNumber;
}

static Grouping *
make_grouping(const char *obstacle, Bitmapset *columns, bool chooses_key)
{
	Grouping   *grouping = palloc(sizeof(Grouping));

	*grouping = (Grouping) {obstacle, columns, chooses_key};
	return grouping;
}

static Grouping *
grouping_by(List *levels, List *clauses, const char *obstacle)
{
	Query	   *query = ((Level *) linitial(levels))->query;
	Bitmapset  *columns = NULL;

	foreach_ptr(SortGroupClause, clause, clauses)
	{
		Node	   *expression = get_sortgroupclause_expr(clause, query->targetList);
		Var		   *column = source_column_behind(levels, expression);

		if (column != NULL && keeps_keys_apart(column, clause->eqop, exprCollation(expression)))
			columns = bms_add_member(columns, column->varattno);
	}
	return make_grouping(obstacle, columns, false);
}

/* Does the statement leave the target's column alone, or give it the value of the source's column that it is joined to? */
static bool
join_column_is_kept(List *levels, AttrNumber target_column, const Var *key)
{
	Query	   *query = ((Level *) linitial(levels))->query;
	MergeAction update = {.commandType = CMD_UPDATE, .targetList = query->targetList};
	List	   *inputs = generation_inputs((TableColumn) {rt_fetch(query->resultRelation, query->rtable)->relid,
		target_column});

	foreach_ptr(MergeAction, action, query->commandType == CMD_MERGE ?
				query->mergeActionList : list_make1(&update))
	{
		TargetEntry *assigned = get_tle_by_resno(action->targetList, target_column);
		Var		   *value = assigned ? source_column_behind(levels, (Node *) assigned->expr) : NULL;

		if ((assigned != NULL || action->commandType == CMD_INSERT) &&
			(value == NULL || value->varattno != key->varattno))
			return false;
		foreach_ptr(Var, input, inputs)
		{
			if (get_tle_by_resno(action->targetList, input->varattno) != NULL)
				return false;
		}
	}
	return true;
}

/* A row of the target must meet all the rows that it joins in one range. */
static Grouping *
grouping_by_target(List *levels)
{
	Query	   *query = ((Level *) linitial(levels))->query;
	Bitmapset  *columns = NULL;

	foreach_ptr(OpExpr, test, join_tests(query))
	{
		for (int side = 0; IsA(test, OpExpr) && list_length(test->args) == 2 && side < 2; side++)
		{
			Var		   *target = bare_column(query, list_nth(test->args, side));
			Var		   *key = source_column_behind(levels, list_nth(test->args, 1 - side));

			if (target != NULL && key != NULL && target->varno == query->resultRelation &&
				keeps_keys_apart(key, test->opno, test->inputcollid) &&
				join_column_is_kept(levels, target->varattno, key))
				columns = bms_add_member(columns, key->varattno);
		}
	}
	return make_grouping(query->commandType == CMD_MERGE ? "in which a row of the target could match rows of several chunks" :
						 "in which a row of the target could join rows of several chunks", columns, true);
}

/* Two rows that update one row are an error, which only shows if they share a range. */
static Grouping *
grouping_by_conflict(List *levels)
{
	Query	   *query = ((Level *) linitial(levels))->query;
	Grouping   *grouping = make_grouping(NULL, NULL, true);
	Bitmapset  *columns = NULL;
	ListCell   *cell;

	foreach(cell, conflict_columns(query->onConflict, rt_fetch(query->resultRelation, query->rtable)->relid))
	{
		TargetEntry *inserted = get_tle_by_resno(query->targetList, (AttrNumber) lfirst_int(cell));
		Var		   *column = inserted ? source_column_behind(levels, (Node *) inserted->expr) : NULL;

		if (column == NULL)
			return grouping;
		columns = bms_add_member(columns, column->varattno);
	}
	grouping->columns = columns;
	return grouping;
}

static bool
is_on_nullable_side(Node *from, int entry, bool nullable)
{
	if (IsA(from, RangeTblRef))
		return nullable && ((RangeTblRef *) from)->rtindex == entry;
	if (IsA(from, JoinExpr))
	{
		JoinExpr   *join = (JoinExpr *) from;
		bool		is_full = join->jointype == JOIN_FULL;

		return is_on_nullable_side(join->larg, entry, nullable || is_full || join->jointype == JOIN_RIGHT) ||
			is_on_nullable_side(join->rarg, entry, nullable || is_full || join->jointype == JOIN_LEFT);
	}
	foreach_ptr(Node, item, castNode(FromExpr, from)->fromlist)
	{
		if (is_on_nullable_side(item, entry, nullable))
			return true;
	}
	return false;
}

const char *
shape_obstacle(const Source *source)
{
	foreach_ptr(Level, level, source->levels)
	{
		if (level->query->limitCount != NULL || level->query->limitOffset != NULL)
			return "with LIMIT or OFFSET";
		if (is_on_nullable_side((Node *) level->query->jointree, level->entry, false))
			return "over the nullable side of an outer join";
	}
	return NULL;
}

static List *
groupings_of_level(List *levels)
{
	Level	   *level = linitial(levels);
	Query	   *query = level->query;
	List	   *groupings = NIL;

	if (query->hasAggs || query->groupClause || query->groupingSets || query->havingQual)
		groupings = list_make1(grouping_by(levels, query->groupingSets ? NIL : query->groupClause,
										   "that aggregates rows across chunks"));
	if (query->distinctClause != NIL)
		groupings = lappend(groupings, grouping_by(levels, query->distinctClause,
												   "whose DISTINCT compares rows across chunks"));
	foreach_ptr(WindowClause, window, query->windowClause)
		groupings = lappend(groupings, grouping_by(levels, window->partitionClause,
												   "whose window function reads rows across chunks"));

	if (query->commandType == CMD_MERGE ||
		(query->commandType == CMD_UPDATE && level->entry != query->resultRelation))
		groupings = lappend(groupings, grouping_by_target(levels));
	if (query->onConflict != NULL && query->onConflict->action == ONCONFLICT_UPDATE)
		groupings = lappend(groupings, grouping_by_conflict(levels));
	return groupings;
}

List *
find_groupings(const Source *source)
{
	List	   *groupings = NIL;

	for (int i = 0; i < list_length(source->levels); i++)
		groupings = list_concat(groupings, groupings_of_level(list_copy_tail(source->levels, i)));
	return groupings;
}

Grouping *
grouping_of_write(const DmlStatement *statement, int source_entry)
{
	List	   *groupings = groupings_of_level(list_make1((&(Level) {statement->query, source_entry})));

	return groupings ? linitial(groupings) : NULL;
}

bool
numbers_rows(const DmlStatement *statement)
{
	foreach_ptr(FuncExpr, call, query_find((Node *) statement->rewritten, T_FuncExpr))
	{
		if (call->funcid == F_NEXTVAL)
			return true;
	}
	return query_find((Node *) statement->rewritten, T_NextValueExpr) != NIL;
}

/* A user's function or trigger may number the rows as a sequence does. */
bool
needs_row_order(const DmlStatement *statement, const Query *query)
{
	if (query->sortClause == NIL)
		return false;
	foreach_ptr(OnConflictExpr, conflict, query_find((Node *) statement->rewritten, T_OnConflictExpr))
	{
		if (conflict->action == ONCONFLICT_NOTHING)
			return true;
	}
	foreach_ptr(TableUse, use, statement->uses)
	{
		if (use->is_target && has_user_trigger(use->table, TRIGGER_TYPE_INSERT | TRIGGER_TYPE_ROW))
			return true;
	}
	return numbers_rows(statement) || calls_unknown_code((Node *) statement->rewritten);
}

static bool
key_follows_order(List *key, List *levels)
{
	Query	   *query = ((Level *) linitial(levels))->query;

	for (int i = 0; i < Min(list_length(key), list_length(query->sortClause)); i++)
	{
		const KeyPart *part = list_nth(key, i);
		SortGroupClause *clause = list_nth(query->sortClause, i);
		Node	   *expression = get_sortgroupclause_expr(clause, query->targetList);
		Var		   *column = source_column_behind(levels, expression);
		TypeCacheEntry *type = lookup_type_cache(exprType(expression), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
		bool		descending = part->direction == SORTBY_DESC;

		if (column == NULL || column->varattno != part->column ||
			clause->sortop != (descending ? type->gt_opr : type->lt_opr) ||
			clause->nulls_first != (part->nulls == SORTBY_NULLS_DEFAULT ? descending :
									part->nulls == SORTBY_NULLS_FIRST))
			return false;
	}
	return true;
}

const char *
order_obstacle(const DmlStatement *statement, const Source *source, List *key, int workers)
{
	for (int i = 0; i < list_length(source->levels); i++)
		if (needs_row_order(statement, ((Level *) list_nth(source->levels, i))->query) &&
			(workers > 1 || key == NIL || !key_follows_order(key, list_copy_tail(source->levels, i))))
			return "whose result depends on its ORDER BY";
	return NULL;
}
