/*
 * result.c
 *		Storing the rows that a statement inserts or merges.
 *
 * Its source runs once, whatever it is, and each chunk writes the next of the
 * stored rows.  Rows that go to one row of the target are sorted together, and
 * share a chunk.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "base/values.h"
#include "dml/plan.h"
#include "dml/shape.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "rows/list_query.h"

#define STORED_ALIAS	"stride source"
#define STORED_COLUMN	"column %d"

typedef struct ResultWriter
{
	Writer		base;
	const DmlStatement *statement;
} ResultWriter;

/* The entry of the statement's range table that its rows come from. */
typedef struct ResultSource
{
	int			number;
	RangeTblEntry *entry;
	List	   *names;			/* under which its columns are stored, as Strings */
} ResultSource;

static uint64
result_write(Writer *writer, ItemList *items)
{
	return statement_run_on(linitial(writer->statements), items, NULL, NULL);
}

static void
result_preview(Writer *base, ItemList *items, RowCallback callback, void *arg)
{
	const DmlStatement *statement = ((ResultWriter *) base)->statement;
	Node	   *raw = (Node *) copyObject(((Statement *) linitial(base->statements))->raw);

	add_returning(raw, returning_all(statement));
	statement_run_on(statement_create(raw, statement->text, statement->params, 0), items, callback, arg);
}

static const WriterMethods result_writer_methods = {
	.kind = "dml",
	.write = result_write,
	.preview = result_preview,
};

/* NULL for VALUES, and for a MERGE whose source is a join. */
static ResultSource *
find_result_source(const DmlStatement *statement)
{
	const Query *query = statement->query;
	ResultSource *source = palloc0(sizeof(ResultSource));
	Node	   *from = query->jointree->fromlist ? llast(query->jointree->fromlist) : NULL;
	bool		has_repeated_name = false;

	if (from == NULL || !IsA(from, RangeTblRef) || query->hasModifyingCTE)
		return NULL;
	source->number = ((RangeTblRef *) from)->rtindex;
	source->entry = rt_fetch(source->number, query->rtable);
	if (query->commandType == CMD_INSERT && source->entry->rtekind != RTE_SUBQUERY)
		return NULL;

	/* A dropped column has an empty name. */
	foreach_ptr(String, name, source->entry->eref->colnames)
	{
		has_repeated_name |= list_member(source->names, name);
		if (strVal(name)[0] != '\0')
			source->names = lappend(source->names, name);
	}
	for (int i = 0; has_repeated_name && i < list_length(source->names); i++)
		lfirst(list_nth_cell(source->names, i)) = makeString(psprintf(STORED_COLUMN, i + 1));
	return source;
}

/* A value that is stored at the start would overwrite any change made to it since. */
static bool
source_reads_what_is_overwritten(const DmlStatement *statement)
{
	foreach_ptr(TableUse, target, statement->uses)
	{
		foreach_ptr(TableUse, read, use_overwrites(target) ? statement->uses : NIL)
		{
			if (!read->is_target && uses_overlap(read, target) &&
				(target->deletes || columns_overlap(read->read_columns, target->replaced_columns)))
				return true;
		}
	}
	return false;
}

static SelectStmt *
select_rows(const DmlStatement *statement, const ResultSource *source)
{
	Node	   *raw = statement->raw->stmt;
	List	   *all = list_make1(make_target(make_column(NULL, NULL), NULL));
	SelectStmt *rows = IsA(raw, InsertStmt) ? (SelectStmt *) ((InsertStmt *) raw)->selectStmt :
		make_select(all, list_make1(((MergeStmt *) raw)->sourceRelation));
	RangeSubselect *named = (RangeSubselect *) make_subquery(rows, STORED_ALIAS, false);
	SelectStmt *select = make_select(list_copy(all), list_make1(named));

	named->alias->colnames = source->names;
	select->withClause = *statement_parts(raw).with;
	return select;
}

static List *
sort_by_target_row(const ResultSource *source, const Bitmapset *columns)
{
	List	   *sort_list = NIL;
	int			stored = 0;

	for (int number = 1; number <= list_length(source->entry->eref->colnames); number++)
	{
		if (strVal(list_nth(source->entry->eref->colnames, number - 1))[0] == '\0')
			continue;
		if (bms_is_member(number, columns))
			sort_list = lappend(sort_list, make_sort(make_column(STORED_ALIAS, strVal(list_nth(source->names, stored)))));
		stored++;
	}
	return sort_list;
}

/* The entry of the raw select list that makes a column, or NULL if a "*" may. */
static Node *
raw_column(const SelectStmt *select, int column, int columns)
{
	int			count = list_length(select->targetList);
	int			first_star = count;
	int			last_star = -1;

	for (int i = 0; i < count; i++)
	{
		Node	   *value = list_nth_node(ResTarget, select->targetList, i)->val;
		List	   *path = IsA(value, ColumnRef) ? ((ColumnRef *) value)->fields :
			IsA(value, A_Indirection) ? ((A_Indirection *) value)->indirection : NIL;

		if (path != NIL && IsA(llast(path), A_Star))
		{
			first_star = Min(first_star, i);
			last_star = i;
		}
	}
	if (column >= first_star && (column += count - columns) <= last_star)
		return NULL;
	return column < count ? list_nth_node(ResTarget, select->targetList, column)->val : NULL;
}

/*
 * A bare literal takes the type of the column that it goes into, and now() is
 * the time of the write.  So what depends on no row is left to the write.
 */
static Node *
inserted_value(const DmlStatement *statement, const ResultSource *source, int column)
{
	const Query *query = source->entry->subquery;
	TargetEntry *entry = get_tle_by_resno(query->targetList, (AttrNumber) (column + 1));
	Node	   *value = (Node *) entry->expr;
	bool		is_rolled_up = query->groupingSets != NIL && entry->ressortgroupref != 0;
	Node	   *raw = raw_column((SelectStmt *) ((InsertStmt *) statement->raw->stmt)->selectStmt, column,
								 list_length(source->names));

	if (IsA(value, Const) && exprType(value) == UNKNOWNOID)
		return make_string(((Const *) value)->constisnull ? NULL : DatumGetCString(((Const *) value)->constvalue));
	if (raw != NULL && !is_rolled_up &&
		!contain_var_clause(value) && !contain_aggs_of_level(value, 0) && !contain_windowfuncs(value) &&
		!checkExprHasSubLink(value) && !expression_returns_set(value) && !contain_volatile_functions(value) &&
		!may_read_unnamed_tables(list_make1(value)))
		return raw;
	return make_column(STORED_ALIAS, strVal(list_nth(source->names, column)));
}

static Statement *
build_write(const DmlStatement *statement, const ResultSource *source, TupleDesc stored)
{
	RawStmt    *raw = copyObject(statement->raw);
	SelectStmt *items = make_select(NIL, make_items_from(stored, STORED_ALIAS));

	if (IsA(raw->stmt, MergeStmt))
	{
		items->targetList = list_make1(make_target(make_column(STORED_ALIAS, NULL), NULL));
		((MergeStmt *) raw->stmt)->sourceRelation = make_subquery(items, source->entry->eref->aliasname, false);
	}
	else
	{
		for (int i = 0; i < stored->natts; i++)
			items->targetList = lappend(items->targetList, make_target(inserted_value(statement, source, i), NULL));
		((InsertStmt *) raw->stmt)->selectStmt = (Node *) items;
	}
	*statement_parts(raw->stmt).with = NULL;
	return statement_create((Node *) raw, statement->text, statement->params, 0);
}

/* ON CONFLICT and the actions of a MERGE still run for each chunk. */
static bool
write_reads_target(const DmlStatement *statement)
{
	const Query *query = statement->rewritten;
	Node	   *clauses = (Node *) list_make3(query->onConflict, query->mergeActionList,
											  query->commandType == CMD_MERGE ? join_tests(query) : NIL);
	Oid			target = rt_fetch(query->resultRelation, query->rtable)->relid;

	foreach_ptr(RangeTblEntry, entry, query_find(clauses, T_RangeTblEntry))
	{
		if (entry->rtekind == RTE_CTE)
			return true;
	}
	foreach_ptr(TableUse, read, table_uses_of(clauses, USED_BY_STATEMENT))
	{
		if (use_covers_table(read, target))
			return true;
	}
	return false;
}

DmlParts
result_open(const DmlPlan *plan)
{
	const DmlStatement *statement = plan->statement;
	ResultSource *source = find_result_source(statement);
	Grouping   *grouping = source ? grouping_of_write(statement, source->number) : NULL;
	ResultWriter *writer = palloc0(sizeof(ResultWriter));
	bool		keeps_order;
	SelectStmt *select;
	ListQuery	query = {0};
	RowList    *list;

	if (source == NULL || source_reads_what_is_overwritten(statement) || write_reads_target(statement) ||
		(statement->query->commandType == CMD_MERGE && bms_is_empty(grouping->columns)))
		return (DmlParts) {0};

	keeps_order = statement->query->commandType == CMD_INSERT && needs_row_order(statement, source->entry->subquery);
	select = select_rows(statement, source);
	if (grouping != NULL && !keeps_order)
		select->sortClause = sort_by_target_row(source, grouping->columns);
	foreach_ptr(SortBy, sort, select->sortClause)
		select->targetList = lappend(select->targetList, make_target(sort->node, NULL));
	query.statement = statement_create((Node *) select, statement->text, statement->params, 0);
	if (select->sortClause != NIL)
		query.ties = keyset_create(select->sortClause, statement_columns(query.statement), statement->params);

	list = list_of_query(SOURCE_ROWS, query, list_length(source->names), list_length(source->names), plan->environment);
	list->base.reads_once = true;
	list->base.ties_are_groups = list->base.replays_groups = true;
	list->base.is_undivided = keeps_order || (statement->query->onConflict != NULL && query.ties == NULL);
	list->base.way = "The rows to write are computed once, and stored.";

	writer->base.methods = &result_writer_methods;
	writer->base.statements = list_make1(build_write(statement, source, list->columns));
	writer->statement = statement;
	return (DmlParts) {&list->base, &writer->base};
}
