/*
 * cursor.c
 *		Reads the result of any query, run once.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/values.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "reader/counted.h"
#include "reader/kinds.h"
#include "reader/materialized.h"
#include "reader/paging.h"

static void
run_query(CountedReader *reader, HeldResult *held)
{
	statement_run(linitial(reader->base.statements), held_result_add_row, held);
}

static Reader *
open_without_key(SelectStmt *query, const char *text, const ItemEnvironment *environment)
{
	CountedReader *reader = palloc0(sizeof(CountedReader));
	Statement  *statement = statement_create((Node *) query, text, environment->params, 0);
	TupleDesc	columns = statement_columns(statement);

	if (writing_queries(statement_queries(statement)) != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("reader cannot change data"),
				 errdetail("Its changes would commit before the items were written."),
				 errhint("Make the change in the writer.")));
	counted_reader_init(reader, run_query);
	reader->base.desc = leading_columns(columns, columns->natts);
	reader->base.total = statement_plan(statement)->planTree->plan_rows;
	reader->base.statements = list_make1(statement);
	return &reader->base;
}

static Reader *
cursor_open(Jsonb *definition, const ItemEnvironment *environment)
{
	const char *text = json_required_text(definition, "sql");
	const char *key = json_text(definition, "key");
	SelectStmt *query = parse_query(text, "reader");
	bool		materialize = json_bool(definition, "materialize", false);
	KeyedQuery *keyed;

	if (key == NULL)
		return materialized_reader_create(open_without_key(query, text, environment), NULL,
										  materialize, environment);

	/* A replay reads its rows as they are now, so it can keep from overwriting a change. */
	keyed = keyed_query_create(query, text, parse_sort_list(key, "key"), environment->params);
	return materialized_reader_create(paging_reader_create(keyed, environment->replay_id != 0 ?
														   READ_CURRENT_ROWS : READ_ONE_SNAPSHOT),
									  keyed, materialize, environment);
}

const ReaderMethods cursor_reader_methods = {
	.kind = "cursor_reader",
	.open = cursor_open,
};
