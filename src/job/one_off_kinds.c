/*
 * one_off_kinds.c
 *		The step and the Work of each kind of one-off job: a statement, and a load.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "parser/analyze.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/catalog.h"
#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "compat.h"
#include "file/kinds.h"
#include "job/one_off.h"
#include "query/analysis.h"
#include "query/parse.h"
#include "query/tree.h"
#include "step/partitioner.h"

/* Clients differ in the space and semicolons that they leave around a statement. */
static char *
trim_statement(const char *sql)
{
	size_t		length;

	while (scanner_isspace(*sql))
		sql++;
	length = strlen(sql);
	while (length > 0 && (scanner_isspace(sql[length - 1]) || sql[length - 1] == ';'))
		length--;
	return pnstrdup(sql, length);
}

static void
add_action(Work *work, Query *query, CmdType action)
{
	RangeTblEntry *target = rt_fetch(query->resultRelation, query->rtable);
	List	   *columns = NIL;
	int			member = -1;

	while (action == CMD_UPDATE && (member = bms_next_member(query_updated_columns(query, target), member)) >= 0)
		columns = lappend(columns, get_attname(target->relid,
											   (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber), false));

	/* A MERGE does not count as a delete, since a second run would meet the rows that it has not deleted. */
	if (action == CMD_INSERT || action == CMD_UPDATE || query->commandType == CMD_DELETE)
		work_add_write(work, action, target->relid, columns);
}

static void
add_tables(Work *work, Query *rewritten)
{
	List	   *sources = tables_read(rewritten);

	foreach_ptr(Query, query, writing_queries(list_make1(rewritten)))
	{
		add_action(work, query, query->commandType);
		foreach_ptr(MergeAction, action, query->mergeActionList)
			add_action(work, query, action->commandType);
		sources = list_delete_oid(sources, rt_fetch(query->resultRelation, query->rtable)->relid);
	}
	for (int i = 0; i < list_length(sources); i++)
		work_add_source_table(work, list_nth_oid(sources, i));
}

/* The statement as the server would write it, with every name qualified and no alias of the user's. */
static char *
canonical_text(Query *query)
{
	query_forget_aliases(query);

	/* These last until the caller's role scope ends. */
	role_scope_set("search_path", "pg_catalog");
	role_scope_set("quote_all_identifiers", "off");
	role_scope_set("TimeZone", "UTC");
	enter_portable_formats();
	return pg_get_querydef(query, false);
}

/*
 * The spelling is recorded as well as the meaning, since the same text is
 * analyzed differently later if it says 'today', or if "*" takes in a new column.
 */
static void
describe_statement(Work *work, Jsonb *step)
{
	const char *sql = json_required_text(step, "sql");
	StepDefinition definition = {.partitioner = json_text(step, "partitioner")};
	Bindings   *params = bindings_extend(NULL, PARAMS_QUALIFIER, CreateTemplateTupleDesc(0));
	RawStmt    *statement;
	Query	   *query;

	work->spelling = work_digest(psprintf("%s\n%s", namespace_search_path, trim_statement(sql)));
	statement = parse_statement(sql, "SQL of a dml step");
	if (!is_dml_or_query(statement->stmt) || IsA(statement->stmt, SelectStmt))
		return;
	if (definition.partitioner != NULL)
		params = partitioner_bindings(&definition, params);
	query = parse_analyze_withcb(statement, sql, bindings_setup_parser, params, NULL);
	foreach_ptr(Query, rewritten, QueryRewrite(copyObject(query)))
		add_tables(work, rewritten);
	work->meaning = work_digest(canonical_text(query));
}

OneOff *
statement_as_one_off(Jsonb *arguments)
{
	OneOff	   *one_off = palloc(sizeof(OneOff));

	*one_off = (OneOff) {
		"dml", json_with_text(arguments, "kind", "dml"), trim_statement(json_required_text(arguments, "sql")),
		describe_statement
	};
	return one_off;
}

/* The same files into the same table are the same work, so a call with corrected options resumes it. */
static void
describe_load(Work *work, Jsonb *step)
{
	const char *path = json_required_text(json_child(step, "reader"), "path");
	Oid			table = RangeVarGetRelid(parse_table_name(json_required_text(json_child(step, "writer"), "target")),
										 NoLock, false);

	work->meaning = work_digest(psprintf("load %s from %s",
										 qualified_relation_name(table), path));
	work_add_write(work, CMD_INSERT, table, NIL);
	work_add_source(work, path);
}

OneOff *
load_as_one_off(Jsonb *arguments)
{
	OneOff	   *one_off = palloc(sizeof(OneOff));
	const char *title = psprintf("load %s", json_required_text(arguments, "target"));

	*one_off = (OneOff) {"load", load_step(arguments), title, describe_load};
	return one_off;
}
