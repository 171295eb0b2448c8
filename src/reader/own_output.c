/*
 * own_output.c
 *		Whether a reader that ran again would show what the step wrote for other items.
 *
 * An item may read the row that it overwrites, and must then see that row as it
 * is.  If it reads any other row that the step changes, its result would depend
 * on where the chunks end.
 */
#include "postgres.h"

#include "access/relation.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "query/analysis.h"
#include "query/tree.h"
#include "reader/own_output.h"
#include "reader/used_columns.h"
#include "reader/written_rows.h"

typedef struct Survey
{
	const ReaderQuery *query;
	const ItemEnvironment *environment;
	RangeTblEntry *source;
} Survey;

/* Is the row that was read among those that the key finds? */
static bool
names_row_read(const Survey *survey, const ShownKey *key, const RangeTblEntry *entry)
{
	for (int i = 0; i < list_length(key->columns); i++)
		if (!shows_column(survey->query, list_nth_int(key->columns, i), entry, (AttrNumber) list_nth_int(key->table_columns, i)))
			return false;
	return true;
}

static bool
is_named_twice(const Survey *survey, RangeTblEntry *entry)
{
	foreach_ptr(CommonTableExpr, cte, query_find((Node *) survey->query->analyzed, T_CommonTableExpr))
	{
		if ((cte->cterefcount > 1 || cte->cterecursive) && list_member_ptr(query_find(cte->ctequery, T_RangeTblEntry), entry))
			return true;
	}
	return false;
}

/* A write in a function or a trigger is assumed to be to the item's own row of the source; later_rows.c checks that. */
static bool
is_items_own_row(const Survey *survey, RangeTblEntry *entry, bool runs_once)
{
	WrittenRows written = written_rows_of(survey->environment, entry->relid);

	if (written.kind == WRITTEN_BY_COMPUTED_KEY || is_named_twice(survey, entry) ||
		(entry != survey->source && (runs_once || written.kind == WRITTEN_UNSEEN || written.keys == NIL ||
									 footprint_inserts_into(survey->environment->footprint, entry->relid))))
		return false;
	foreach_ptr(ShownKey, key, written.keys)
	{
		if (!names_row_read(survey, key, entry))
			return false;
	}
	return true;
}

static bool
has_assigned_column(const Footprint *footprint, List *columns)
{
	foreach_ptr(TableColumn, column, columns)
	{
		if (footprint_assigns(footprint, column->table, column->column))
			return true;
	}
	return false;
}

/* "entry" is NULL for a table that a function reads. */
static bool
reaches_values(const Survey *survey, RangeTblEntry *entry)
{
	for (int i = 0; i < survey->query->desc->natts; i++)
	{
		RowOrder	behind = columns_behind(survey->query, i);

		if (reaches_processor(survey->environment, i) &&
			(behind.has_lookups || behind.is_obscure ||
			 (list_member_ptr(behind.entries, entry) &&
			  (entry != survey->source || has_assigned_column(survey->environment->footprint, behind.columns)))))
			return true;
	}
	return false;
}

static bool
reaches_conditions(const Survey *survey, const TableUse *read)
{
	const Footprint *footprint = survey->environment->footprint;

	if (read->entry != survey->source || !is_plain_scan(survey->query) || footprint_deletes_from(footprint, read->table))
		return true;
	foreach_ptr(Var, column, pull_vars_of_level((Node *) read->query->jointree, 0))
	{
		if (footprint_assigns(footprint, read->table, column->varattno))
			return true;
	}
	return false;
}

/*
 * Values can be stored only if the rows that they overwrite can be told later.
 * A function that writes is meant to see what it has written.
 */
static bool
can_store_values(const Survey *survey, const TableUse *read)
{
	if (read->entry == NULL && footprint_reader_writes(survey->environment->footprint))
		return false;
	foreach_ptr(TableUse, write, footprint_writes_to(survey->environment->footprint, read->table))
	{
		if (write->query != NULL && read->entry != NULL)
			return true;
	}
	return (survey->source != NULL && read->table == survey->source->relid) ||
		written_rows_of(survey->environment, read->table).kind == WRITTEN_BY_KEYS;
}

OwnOutput
find_own_output(const ReaderQuery *query, const RowOrder *order, bool runs_once, const ItemEnvironment *environment)
{
	Survey		survey = {query, environment, source_entry_of(query, order)};
	List	   *reads = table_uses_of((Node *) query->analyzed, USED_BY_READER);
	OwnOutput	found = OWN_OUTPUT_NOWHERE;

	foreach_ptr(TableUse, use, environment->footprint->uses)
	{
		if (use->user == USED_BY_READERS_FUNCTION && !use->is_target)
			reads = lappend(reads, use);
	}
	foreach_ptr(TableUse, read, reads)
	{
		if (!footprint_changes_read(environment->footprint, read) ||
			(read->entry != NULL && is_items_own_row(&survey, read->entry, runs_once)))
			continue;
		if (reaches_values(&survey, read->entry) && can_store_values(&survey, read))
			return OWN_OUTPUT_IN_VALUES;
		if (reaches_conditions(&survey, read) || reaches_values(&survey, read->entry))
			found = OWN_OUTPUT_IN_CONDITIONS;
	}
	return found;
}

bool
column_is_virtual(TableColumn column)
{
	char		generated = column.column > 0 ? get_attgenerated(column.table, column.column) : '\0';

	return generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED;
}

static List *
columns_read_by(const TableUse *read)
{
	Relation	table = relation_open(read->table, AccessShareLock);
	List	   *columns = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), i);
		TableColumn *column = palloc(sizeof(TableColumn));

		*column = (TableColumn) {read->table, attribute->attnum};
		if (!attribute->attisdropped && columns_overlap(read->read_columns, list_make1(NameStr(attribute->attname))))
			columns = lappend(columns, column);
	}
	relation_close(table, NoLock);
	return columns;
}

/* Its entries are those other than the source. */
static RowOrder
behind_values(const Survey *survey)
{
	RowOrder	all = {0};

	for (int i = 0; i < survey->query->desc->natts; i++)
	{
		RowOrder	behind = reaches_processor(survey->environment, i) ? columns_behind(survey->query, i) : (RowOrder) {0};

		all.has_lookups |= behind.has_lookups || behind.is_obscure;
		all.columns = list_concat(all.columns, behind.columns);
		all.entries = list_concat(all.entries, list_delete_ptr(behind.entries, survey->source));
	}
	return all;
}

/* Conditions matter to the values only where they choose the row of another table. */
List *
reads_behind_values(const ReaderQuery *query, const RowOrder *order, const ItemEnvironment *environment)
{
	Survey		survey = {query, environment, source_entry_of(query, order)};
	RowOrder	behind = behind_values(&survey);
	Query		part = *own_query(query);
	List	   *reads = NIL;

	if (behind.entries == NIL)
		part.jointree = makeFromExpr(part.jointree->fromlist, NULL);
	foreach_ptr(TableUse, read, table_uses_of((Node *) query->analyzed, USED_BY_READER))
	{
		if (read->entry == survey.source ||
			((behind.has_lookups || behind.entries != NIL) && list_member_ptr(query_find((Node *) &part, T_RangeTblEntry), read->entry)))
			reads = lappend(reads, read);
	}
	foreach_ptr(TableUse, use, behind.has_lookups && may_read_unnamed_tables(list_make1(&part)) ? environment->footprint->uses : NIL)
	{
		if (use->user == USED_BY_READERS_FUNCTION && !use->is_target)
			reads = lappend(reads, use);
	}
	return reads;
}

static List *
columns_behind_values(const Survey *survey, const TableUse *read)
{
	RowOrder	behind = behind_values(survey);

	if (behind.has_lookups)
		return columns_read_by(read);
	foreach_ptr(Query, part, behind.entries != NIL ? query_find((Node *) survey->query->analyzed, T_Query) : NIL)
	{
		if (part->hasSubLinks)
			return columns_read_by(read);
		behind.columns = list_concat(behind.columns, table_columns_behind(part, (Node *) part->jointree));
		foreach_ptr(RangeTblEntry, entry, part->rtable)
		{
			if (entry->lateral)
				return columns_read_by(read);
		}
	}
	return behind.columns;
}

List *
columns_in_values(const ReaderQuery *query, const RowOrder *order, const ItemEnvironment *environment, const TableUse *read)
{
	Survey		survey = {query, environment, source_entry_of(query, order)};
	Bitmapset  *numbers = NULL;
	List	   *names = NIL;

	foreach_ptr(TableColumn, column, columns_behind_values(&survey, read))
	{
		if (column->table != read->table || column->column <= 0)
			continue;
		numbers = bms_add_member(numbers, column->column);
		foreach_ptr(Var, input, column_is_virtual(*column) ? generation_inputs(*column) : NIL)
			numbers = input->varattno > 0 ? bms_add_member(numbers, input->varattno) : numbers;
	}
	for (int number = -1; (number = bms_next_member(numbers, number)) >= 0;)
		names = lappend(names, get_attname(read->table, (AttrNumber) number, false));
	return names;
}

/* The planner leaves a subquery in a select list as it is, and may merge anything else into the query's joins. */
static bool
is_in_select_list(const Survey *survey, const RangeTblEntry *entry)
{
	foreach_ptr(Query, part, query_find((Node *) survey->query->analyzed, T_Query))
	{
		if (list_member_ptr(query_find((Node *) part->targetList, T_RangeTblEntry), entry))
			return true;
	}
	return false;
}

/* A function in FROM may be inlined. */
static bool
joins_reading_function(const Survey *survey)
{
	const Footprint *footprint = survey->environment->footprint;
	bool		functions_see_changes = false;

	foreach_ptr(TableUse, read, footprint->uses)
		functions_see_changes |= read->user == USED_BY_READERS_FUNCTION && footprint_changes_read(footprint, read);
	foreach_ptr(RangeTblEntry, entry, functions_see_changes ? query_find((Node *) survey->query->analyzed, T_RangeTblEntry) : NIL)
	{
		if (entry->rtekind == RTE_FUNCTION && may_read_unnamed_tables(entry->functions) && !is_in_select_list(survey, entry))
			return true;
	}
	return false;
}

ExposedValues
find_exposed_values(const ReaderQuery *query, const RowOrder *order, const ItemEnvironment *environment)
{
	Survey		survey = {query, environment, source_entry_of(query, order)};
	ExposedValues exposed = {joins_reading_function(&survey)};
	bool		exposes_source = false;

	foreach_ptr(TableUse, read, table_uses_of((Node *) query->analyzed, USED_BY_READER))
	{
		if (!footprint_changes_read(environment->footprint, read) || is_items_own_row(&survey, read->entry, false) ||
			is_in_select_list(&survey, read->entry))
			continue;
		exposes_source |= read->entry == survey.source;
		exposed.has_any |= read->entry != survey.source || behind_values(&survey).entries != NIL;
	}
	for (int i = 0; exposes_source && i < query->desc->natts; i++)
	{
		RowOrder	behind = columns_behind(query, i);

		if (!behind.is_obscure && !has_assigned_column(environment->footprint, behind.columns))
			continue;
		if (!reaches_writers(environment, i))
			exposed.unused_columns = lappend_int(exposed.unused_columns, i);
		else if (behind.has_lookups)
			exposed.has_any = true;
		else
			exposed.used_columns = lappend_int(exposed.used_columns, i);
	}
	return exposed;
}

static bool
condition_sees_change(const Footprint *footprint, Query *query, Node *condition)
{
	foreach_ptr(TableUse, read, table_uses_of(condition, USED_BY_READER))
	{
		if (footprint_changes_read(footprint, read))
			return true;
	}
	return has_assigned_column(footprint, table_columns_behind(query, condition)) || may_read_unnamed_tables(list_make1(condition));
}

bool
step_may_disqualify_rows(const ReaderQuery *query, const Footprint *footprint)
{
	foreach_ptr(TableUse, read, table_uses_of((Node *) query->analyzed, USED_BY_READER))
	{
		if (footprint_deletes_from(footprint, read->table) || footprint_inserts_into(footprint, read->table))
			return true;
	}
	foreach_ptr(Query, part, query_find((Node *) query->analyzed, T_Query))
	{
		if (condition_sees_change(footprint, part, (Node *) list_make2(part->jointree, part->havingQual)))
			return true;
	}
	return false;
}
