/*
 * query.c
 *		The readers of a query: paging_reader and cursor_reader.
 *
 * Opening one only learns its columns.  How it goes through its rows depends on
 * what the step writes, and is chosen in way.c.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/values.h"
#include "query/parse.h"
#include "query/tree.h"
#include "reader/arrange.h"
#include "reader/incremental.h"
#include "reader/kinds.h"
#include "rows/row_list.h"

static SelectStmt *
parse_without_locks(const char *text, List **locking_clauses)
{
	SelectStmt *query = parse_query(text, "reader");

	*locking_clauses = query->lockingClause;
	query->lockingClause = NIL;
	return query;
}

/* Replaces each "*" of the select list by those of its columns that have been stored. */
static void
expand_stars(SelectStmt *query, TupleDesc stored, const char *text, Bindings *params)
{
	List	   *targets = NIL;

	foreach_ptr(ResTarget, target, query->targetList)
	{
		SelectStmt *star = make_select(list_make1(target), query->fromClause);
		TupleDesc	columns;

		if (!is_star(target->val))
		{
			targets = lappend(targets, target);
			continue;
		}
		star->withClause = query->withClause;
		columns = statement_columns(statement_create((Node *) star, text, params, 0));
		for (int i = 0; i < columns->natts; i++)
		{
			ColumnRef  *column = (ColumnRef *) copyObject(target->val);

			llast(column->fields) = makeString(NameStr(TupleDescAttr(columns, i)->attname));
			if (column_index(stored, strVal(llast(column->fields))) >= 0)
				targets = lappend(targets, make_target((Node *) column, NULL));
		}
	}
	query->targetList = targets;
}

/* A stored result has the columns that "*" stood for at the time. */
static SelectStmt *
keep_stored_columns(SelectStmt *query, TupleDesc columns, const char *text, const ItemEnvironment *environment)
{
	const char *way = row_list_way(environment->bounds);
	TupleDesc	stored;
	bool		has_new_column = false;

	if (way == NULL || strcmp(way, STORED_RESULT) != 0)
		return query;
	stored = row_list_columns(environment->bounds);
	for (int i = 0; i < columns->natts; i++)
		has_new_column |= column_index(stored, NameStr(TupleDescAttr(columns, i)->attname)) < 0;
	if (!has_new_column)
		return query;
	if (query->op != SETOP_NONE)
		query = make_select(list_make1(make_target(make_column(NULL, NULL), NULL)),
							list_make1(make_subquery(query, SOURCE_ALIAS, false)));
	expand_stars(query, stored, text, environment->params);
	return query;
}

static void
check_locking_clauses(List *clauses)
{
	foreach_ptr(LockingClause, clause, clauses)
	{
		if (clause->waitPolicy == LockWaitSkip)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("reader cannot have SKIP LOCKED"),
					 errdetail("The step would pass over a locked row for good."),
					 errhint("Leave it out: a chunk waits for a row without holding its other locks.")));
	}
}

static QueryReader *
open_query(Jsonb *definition, const ItemEnvironment *environment, const ReaderMethods *methods)
{
	QueryReader *reader = palloc0(sizeof(QueryReader));
	const char *text = json_required_text(definition, "sql");
	const char *key = json_text(definition, "key");
	Statement  *as_written = statement_create((Node *) parse_query(text, "reader"), text, environment->params, 0);
	SelectStmt *query = parse_without_locks(text, &reader->locking_clauses);

	if (writing_queries(statement_queries(as_written)) != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("reader cannot change data"),
				 errdetail("Its changes would commit before the items were written."),
				 errhint("Make the change in the writer.")));
	check_locking_clauses(reader->locking_clauses);
	reader->query = reader_query_create(keep_stored_columns(query, statement_columns(as_written), text, environment),
										text, key ? parse_sort_list(key, "key") : NIL, environment->params);
	reader->base.methods = methods;
	reader->base.desc = reader->query->desc;
	reader->base.queries = list_make1(reader->query->analyzed);
	return reader;
}

static Reader *
paging_open(Jsonb *definition, const ItemEnvironment *environment)
{
	QueryReader *reader = open_query(definition, environment, &paging_reader_methods);

	reader->rising_key = incremental_key(reader->query->keyed, definition);
	return &reader->base;
}

static Reader *
cursor_open(Jsonb *definition, const ItemEnvironment *environment)
{
	QueryReader *reader = open_query(definition, environment, &cursor_reader_methods);

	/* Its locks would end with the transaction that runs it. */
	reader->locking_clauses = NIL;
	reader->runs_once = true;
	reader->materializes = json_bool(definition, "materialize", false);
	if (reader->materializes)
		block_format_create(reader->base.desc);
	return &reader->base;
}

static SelectStmt *
select_row_names(Reader *base, const char *sql)
{
	const ReaderQuery *query = ((QueryReader *) base)->query;
	RowOrder	order = row_order_of(query);
	RowIdentity *identity = query->keyed ? NULL : row_identity_of(query, &order);
	KeyedQuery *keyed = identity && identity->item_columns ? identity->rows : query->keyed;
	List	   *locking_clauses;

	return keyed ? keyed_select(keyed, parse_without_locks(sql, &locking_clauses), KEY_ONLY, NULL) : NULL;
}

const ReaderMethods paging_reader_methods = {
	.kind = "paging_reader",
	.open = paging_open,
	.arrange = arrange_query_reader,
	.select_row_names = select_row_names,
};

const ReaderMethods cursor_reader_methods = {
	.kind = "cursor_reader",
	.open = cursor_open,
	.arrange = arrange_query_reader,
	.select_row_names = select_row_names,
};
