/*
 * dml.c
 *		One statement, run range by range of a table's key.
 *
 * The items of such a step are keys.  Its writer is the user's statement, with
 * a condition added for the range that they span.
 */
#include "postgres.h"

#include "parser/analyze.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"

#include "base/json.h"
#include "dml/clock.h"
#include "dml/dml.h"
#include "dml/split.h"
#include "query/analysis.h"

typedef struct DmlOpening
{
	Pipeline   *pipeline;
	const StepDefinition *step;
	const ItemEnvironment *environment;
	Split	   *split;
} DmlOpening;

/* "what" goes on from "cannot split a statement". */
void
refuse_split(const char *what, const char *detail, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot split a statement %s", what),
			 errdetail("%s", detail),
			 errhint("%s", hint)));
}

static void
check_statement_kind(const Node *statement)
{
	if (!is_dml_or_query(statement) || IsA(statement, SelectStmt))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("statement of a dml step must be UPDATE, DELETE, INSERT or MERGE"),
				 errhint("Run any other statement in a tasklet.")));
}

static DmlStatement *
analyze_statement(const char *text, Bindings *params)
{
	DmlStatement *statement = palloc0(sizeof(DmlStatement));
	ErrorContextCallback scope;
	List	   *rewritten;

	statement->text = text;
	statement->params = params;
	statement->raw = parse_statement(text, "SQL of a dml step");
	check_statement_kind(statement->raw->stmt);

	sql_scope_begin(&scope, text);
	statement->query = parse_analyze_withcb(copyObject(statement->raw), text, bindings_setup_parser, params, NULL);
	rewritten = QueryRewrite(copyObject(statement->query));
	error_scope_end(&scope);

	if (list_length(rewritten) != 1 || linitial_node(Query, rewritten)->querySource != QSRC_ORIGINAL)
		refuse_split("whose target has a rule for it",
					 "The rule's statements would run again for each range.",
					 "Write the rule's statements as steps of their own, or use a chunk step with a sql_writer.");
	if (statement->query->returningList != NIL)
		refuse_split("with RETURNING", "Nobody would get the rows.",
					 "Leave it out, or keep the rows: WITH changed AS (... RETURNING *) "
					 "INSERT INTO log SELECT * FROM changed.");
	if (tree_find(statement->raw->stmt, T_CurrentOfExpr) != NIL)
		refuse_split("with WHERE CURRENT OF", "A job cannot see the cursor.", "Select the rows by a condition.");
	statement->rewritten = linitial(rewritten);
	statement->mentions = find_mentions(statement->rewritten);
	return statement;
}

static void
check_source(void *arg)
{
	DmlOpening *opening = arg;
	Split	   *split = opening->split;
	List	   *groupings = find_groupings(split->source);

	check_repeated_parts(split->statement, split->source);
	split->key = choose_key(split->source, json_text(opening->step->options, "key"), groupings);
	check_key_is_kept(split);
	check_row_order(split, opening->step->workers);
}

/* Takes the first source that will do, or says what is wrong with the first of all. */
static void
choose_source(DmlOpening *opening)
{
	ErrorData  *refusal = NULL;

	foreach_ptr(Source, source, find_sources(opening->split->statement,
											 json_text(opening->step->options, "over")))
	{
		ErrorData  *error;

		opening->split->source = source;
		error = try_in_subtransaction(check_source, opening);
		if (error == NULL)
			return;
		if (error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED && error->sqlerrcode != ERRCODE_UNDEFINED_COLUMN)
			ReThrowError(error);
		if (refusal == NULL || (refusal->sqlerrcode == ERRCODE_UNDEFINED_COLUMN &&
								error->sqlerrcode != ERRCODE_UNDEFINED_COLUMN))
			refusal = error;
	}
	ReThrowError(refusal);
}

static int
count_row_policies(Query *statement)
{
	int			count = 0;

	foreach_ptr(Query, query, writing_queries(list_make1(statement)))
		count += list_length(rt_fetch(query->resultRelation, query->rtable)->securityQuals);
	return count;
}

/* A statement that reads no column is not bound by the policies for SELECT, but a range reads the key. */
static void
check_row_security(const DmlStatement *statement, Statement *ranged)
{
	if (count_row_policies(linitial(statement_queries(ranged))) > count_row_policies(statement->rewritten))
		refuse_split("that may change rows which row security does not let it read",
					 "A range would leave out the rows that the policies for SELECT hide.",
					 "To change only the rows that you can read, add a condition on a column, "
					 "such as \"id IS NOT NULL\".");
}

static void
open_pipeline(void *arg)
{
	DmlOpening *opening = arg;
	Pipeline   *pipeline = opening->pipeline;
	Split	   *split = opening->split;

	split->statement = analyze_statement(json_required_text(opening->step->options, "sql"),
										 opening->environment->params);
	check_rereads(split->statement);
	choose_source(opening);
	split->statement->lookups = find_lookups(split->statement, split->source);
	pipeline->reader = key_reader_create(split, opening->environment);
	pipeline->writer = range_writer_create(split, opening->environment);
	pipeline->items_are_keys = true;
	check_row_security(split->statement, linitial(pipeline->writer->statements));
	check_foreign_keys(split, opening->environment->checking);
}

/* Sets the reader and the writer, or refuses a statement that splitting would change. */
void
dml_open(Pipeline *pipeline, const StepDefinition *step, const ItemEnvironment *environment)
{
	DmlOpening	opening = {pipeline, step, environment, palloc0(sizeof(Split))};

	run_as_of(environment->launched_at, open_pipeline, &opening);
}
