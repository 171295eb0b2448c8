/*
 * sharing.c
 *		Sharing a chunk step's rows among its workers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/json.h"
#include "base/values.h"
#include "chunk/protection.h"
#include "chunk/sharing.h"
#include "query/parse.h"
#include "query/tree.h"
#include "step/retry.h"
#include "step/transaction.h"
#include "writer/accumulation.h"
#include "writer/kinds.h"

typedef struct Cut
{
	StepRun    *step;
	Pipeline   *pipeline;
	int			workers;
	bool		is_made;
} Cut;

/* The columns of the reader's key, or NIL unless it has one of plain columns. */
static List *
key_columns(const StepDefinition *step)
{
	const char *key = json_text(json_child(step->options, "reader"), "key");
	List	   *names = NIL;

	foreach_ptr(SortBy, sort, key != NULL ? parse_sort_list(key, "key") : NIL)
	{
		if (!IsA(sort->node, ColumnRef) || !IsA(llast(((ColumnRef *) sort->node)->fields), String))
			return NIL;
		names = lappend(names, strVal(llast(((ColumnRef *) sort->node)->fields)));
	}
	return names;
}

/* Does the processor, if there is one, give this column of its item unchanged and under the same name? */
static bool
processor_keeps_column(const StepDefinition *step, const char *name)
{
	const char *text = json_text(step->options, "processor");
	SelectStmt *query;

	if (text == NULL)
		return true;
	query = parse_query(text, "processor");
	foreach_ptr(Alias, alias, tree_find((Node *) query, T_Alias))
	{
		if (strcmp(alias->aliasname, PROCESSOR_ITEM) == 0)
			return false;
	}
	foreach_ptr(ResTarget, target, query->targetList)
	{
		if (equal(target->val, make_column(PROCESSOR_ITEM, NULL)) ||
			(equal(target->val, make_column(PROCESSOR_ITEM, name)) &&
			 (target->name == NULL || strcmp(target->name, name) == 0)))
			return true;
	}
	return false;
}

/* Does this unique index hold each key column, and tell its values apart as the reader does? */
static bool
index_holds_key(Relation index, TupleDesc table, TupleDesc items, List *key)
{
	foreach_ptr(char, name, key)
	{
		int			source = column_index(items, name);
		int			target = column_index(table, name);
		int			place = 0;

		while (place < IndexRelationGetNumberOfKeyAttributes(index) && index->rd_index->indkey.values[place] != target + 1)
			place++;
		if (source < 0 || target < 0 || place == IndexRelationGetNumberOfKeyAttributes(index) ||
			TupleDescAttr(table, target)->atttypid != TupleDescAttr(items, source)->atttypid ||
			(TupleDescAttr(table, target)->atttypmod != -1 &&
			 TupleDescAttr(table, target)->atttypmod != TupleDescAttr(items, source)->atttypmod) ||
			(OidIsValid(index->rd_indcollation[place]) && !get_collation_isdeterministic(index->rd_indcollation[place])))
			return false;
	}
	return !index->rd_index->indisexclusion;
}

/* Can only items of equal key conflict in a table writer's INSERT?  Those are in one range, in order. */
static bool
conflicts_follow_key(Statement *insert, const Pipeline *pipeline, const StepDefinition *step)
{
	Query	   *query = linitial(statement_queries(insert));
	ModifyTable *plan = (ModifyTable *) statement_plan(insert)->planTree;
	List	   *key = key_columns(step);
	Relation	table = relation_open(rt_fetch(query->resultRelation, query->rtable)->relid, NoLock);
	bool		follow = key != NIL && step->partitioner == NULL && IsA(plan, ModifyTable) &&
		(table->trigdesc == NULL || !table->trigdesc->trig_insert_before_row);
	ListCell   *cell;

	foreach_ptr(char, name, key)
		follow &= processor_keeps_column(step, name);

	/* A clause that names no index applies to all. */
	foreach(cell, !follow ? NIL : plan->arbiterIndexes != NIL ? plan->arbiterIndexes : RelationGetIndexList(table))
	{
		Relation	index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisunique || index->rd_index->indisexclusion)
			follow &= index_holds_key(index, RelationGetDescr(table), pipeline->reader->desc, key);
		index_close(index, NoLock);
	}
	relation_close(table, NoLock);
	return follow;
}

/* With ON CONFLICT, the order of two items for one row decides what the row holds. */
bool
pipeline_allows_workers(const Pipeline *pipeline, const StepDefinition *step)
{
	/* A dml step has no writer of the user's, and judges its own statement. */
	if (!json_has_key(step->options, "writer"))
		return true;
	foreach_ptr(Writer, writer, writer_and_parts(pipeline->writer))
	{
		foreach_ptr(Statement, statement, writer->statements)
		{
			if (tree_find(statement->raw->stmt, T_OnConflictClause) != NIL && !upserts_only_accumulate(statement) &&
				(writer->methods != &table_writer_methods || !conflicts_follow_key(statement, pipeline, step)))
				return false;
		}
	}
	return !pipeline->isolation.needs_turns;
}

static void
make_cut(void *arg)
{
	Cut		   *cut = arg;
	StepRun    *step = cut->step;
	List	   *parts = NIL;

	if (!begin_reading(step, cut->pipeline))
		return;
	if (partition_should_be_cut(step->partition, cut->workers))
		parts = cut->pipeline->reader->methods->divide_rest(cut->pipeline->reader, cut->workers);
	if (list_length(parts) > 1)
	{
		partitions_add(step->id, parts);
		step_save_progress(step, NULL, true);
	}
	step_transaction_commit(step);
	cut->is_made = list_length(parts) > 1;
}

bool
cut_remainder(StepRun *step, Pipeline *pipeline, int workers)
{
	Cut			cut = {step, pipeline, workers};

	return workers > 1 && pipeline->reader->methods->divide_rest != NULL &&
		run_with_retry(step, make_cut, &cut) && cut.is_made;
}
