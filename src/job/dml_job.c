/*
 * dml_job.c
 *		One-off jobs that run a statement.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "parser/analyze.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "compat.h"
#include "job/dml_job.h"
#include "job/one_off.h"
#include "query/analysis.h"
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

	if (action == CMD_INSERT)
		work_add_insert(work, target->relid);
	else if (action == CMD_UPDATE)
	{
		while ((member = bms_next_member(query_updated_columns(query, target), member)) >= 0)
			columns = lappend(columns, get_attname(target->relid,
												   (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber), false));
		work_add_update(work, target->relid, columns);
	}

	/* A MERGE that deletes some rows meets its other rows again all the same. */
	else if (query->commandType == CMD_DELETE)
		work_add_delete(work, target->relid);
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
	foreach_ptr(RangeTblEntry, entry, query_find((Node *) query, T_RangeTblEntry))
	{
		if (entry->rtekind == RTE_RELATION)
			entry->alias = NULL;
		else if (entry->rtekind == RTE_SUBQUERY && entry->alias != NULL)
			entry->alias->aliasname = "subquery";
	}

	/* These last until the caller's role scope ends. */
	role_scope_set("search_path", "pg_catalog");
	role_scope_set("quote_all_identifiers", "off");
	role_scope_set("TimeZone", "UTC");
	enter_portable_formats();
	return pg_get_querydef(query, false);
}

/*
 * The text counts as well as the meaning, which moves when the statement says
 * 'today', or when "*" takes in a new column.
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

static OneOff
statement_as_one_off(Jsonb *arguments)
{
	JsonBuilder kind;

	json_begin(&kind);
	json_put_text(&kind, "kind", "dml");
	return (OneOff) {
		"dml", json_merge(arguments, json_finish(&kind)), trim_statement(json_required_text(arguments, "sql")),
		describe_statement
	};
}

Job *
dml_job_define(const char *name, Jsonb *options)
{
	OneOff		one_off = statement_as_one_off(options);

	return one_off_define(&one_off, name, options);
}

int64
dml_job_launch(Jsonb *options)
{
	OneOff		one_off = statement_as_one_off(options);

	return one_off_launch(&one_off, options);
}
