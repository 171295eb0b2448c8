/*
 * check.c
 *		Checking a step's SQL when its job is defined.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/formatting.h"

#include "base/json.h"
#include "base/role.h"
#include "query/analysis.h"
#include "query/script.h"
#include "query/tree.h"
#include "reader/kinds.h"
#include "step/check.h"
#include "step/listeners.h"
#include "step/partitioner.h"
#include "step/session.h"

typedef struct StatementCheck
{
	StepCheck  *check;
	Script	   *script;
	int			index;
} StatementCheck;

typedef struct ValueCheck
{
	StepCheck  *check;
	const char *sql;
	const char *what;
	Oid			type;
} ValueCheck;

static bool
is_about_missing_object(int sqlerrcode)
{
	switch (sqlerrcode)
	{
		case ERRCODE_UNDEFINED_TABLE:
		case ERRCODE_UNDEFINED_COLUMN:
		case ERRCODE_UNDEFINED_FUNCTION:
		case ERRCODE_UNDEFINED_OBJECT:
		case ERRCODE_UNDEFINED_SCHEMA:
		case ERRCODE_INVALID_COLUMN_REFERENCE:	/* no index for ON CONFLICT */
			return true;
		default:
			return false;
	}
}

/* The last part of the name that an error points at, in lower case; NULL if unknown. */
static char *
name_at_error(const ErrorData *error)
{
	const char *start;
	const char *end;

	if (error->internalquery == NULL || error->internalpos <= 0)
		return NULL;
	start = error->internalquery +
		pg_mbcharcliplen(error->internalquery, (int) strlen(error->internalquery), error->internalpos - 1);
	for (end = start; isalnum((unsigned char) *end) || IS_HIGHBIT_SET(*end) || (*end && strchr("_$.\"", *end)); end++)
		if (*end == '.' || (*end == '"' && end == start))
			start = end + 1;
	if (end > start && end[-1] == '"')
		end--;
	return end > start ? asc_tolower(start, end - start) : NULL;
}

/* Could an earlier step create what the error misses?  Its DDL must mention the name; its code could create anything. */
static bool
may_be_created_earlier(const StepCheck *check, const ErrorData *error)
{
	const char *name = name_at_error(error);

	if (!is_about_missing_object(error->sqlerrcode))
		return check->earlier_alters && error->sqlerrcode == ERRCODE_DATATYPE_MISMATCH;
	if (check->earlier_code)
		return true;
	return check->earlier_ddl.len > 0 && (name == NULL || strstr(check->earlier_ddl.data, name) != NULL);
}

/* The attempt is undone in any case, which releases the locks that analysis took. */
bool
check_attempt(StepCheck *check, Action action, void *arg)
{
	int			earlier_flags = MyXactFlags;
	bool		uses_temporary;
	ErrorData  *error;

	/* Opening a temporary relation sets this flag, which the rollback leaves alone. */
	MyXactFlags &= ~XACT_FLAGS_ACCESSEDTEMPNAMESPACE;
	error = try_and_undo(action, arg);
	uses_temporary = (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE) != 0;
	MyXactFlags |= earlier_flags;
	if (uses_temporary)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot use a temporary table of this session"),
				 errdetail("A job runs in another session, where that name means another table or none."),
				 errhint("Use an ordinary or an unlogged table.  If the job creates its own, drop this session's first.")));

	/* For its estimates the planner calls stride.param() and the like, which have no value yet. */
	if (error != NULL && error->hint != NULL && strcmp(error->hint, NOT_IN_JOB_HINT) == 0)
		check->earlier_code = true;
	else if (error != NULL && !may_be_created_earlier(check, error))
		ReThrowError(error);
	return error == NULL;
}

static void
analyze_statement(void *arg)
{
	StatementCheck *call = arg;

	call->check->earlier_code |=
		calls_unknown_code((Node *) statement_queries(script_statement(call->script, call->index)));
}

static void
note_utility_statement(StepCheck *check, const Script *script, const RawStmt *tree)
{
	const char *text = script->text + Max(tree->stmt_location, 0);

	switch (nodeTag(tree->stmt))
	{
		case T_TruncateStmt:
		case T_VacuumStmt:
		case T_NotifyStmt:
		case T_LockStmt:
		case T_CopyStmt:
		case T_RefreshMatViewStmt:
			break;
		case T_DoStmt:
		case T_CallStmt:
		case T_CreateExtensionStmt:
		case T_ImportForeignSchemaStmt:
		case T_VariableSetStmt:
			check->earlier_code = true;
			break;
		default:
			check->earlier_alters |= IsA(tree->stmt, AlterTableStmt) || IsA(tree->stmt, DropStmt);
			appendStringInfo(&check->earlier_ddl, "%s\n",
							 asc_tolower(text, tree->stmt_len > 0 ? (size_t) tree->stmt_len : strlen(text)));
			break;
	}
}

void
check_script(StepCheck *check, const char *sql, Bindings *bindings)
{
	StatementCheck call = {check, script_create(sql, bindings, NULL, 0)};

	foreach_ptr(RawStmt, tree, call.script->trees)
	{
		if (IsA(tree->stmt, CallStmt))
			check_attempt(check, analyze_statement, &call);
		if (!is_dml_or_query(tree->stmt))
			note_utility_statement(check, call.script, tree);
		else if (!check_attempt(check, analyze_statement, &call))
			check->earlier_code |= tree_find(tree->stmt, T_FuncCall) != NIL;
		call.index++;
	}
}

/* For the SQL in a step's readers and writers, when it cannot be analyzed yet. */
void
check_syntax_within(StepCheck *check, Jsonb *options)
{
	static const char *const scripts[] = {"sql", "processor"};
	static const char *const parts[] = {"reader", "writer", "writers"};

	for (int i = 0; i < (int) lengthof(scripts); i++)
	{
		const char *sql = json_text(options, scripts[i]);

		if (sql != NULL && reader_calls_routine(options) && !is_utility_text(sql))
			parse_query_or_expression(sql, "reader");
		else if (sql != NULL)
			script_create(sql, check->params, NULL, 0);
	}
	for (int i = 0; i < (int) lengthof(parts); i++)
	{
		foreach_ptr(Jsonb, part, json_children(options, parts[i]))
			check_syntax_within(check, part);
	}
}

static void
analyze_value_query(void *arg)
{
	ValueCheck *call = arg;

	value_query_create(call->sql, call->what, call->check->params, call->type);
}

void
check_value_query(StepCheck *check, const char *sql, const char *what, Oid type)
{
	check_attempt(check, analyze_value_query, &(ValueCheck) {check, sql, what, type});
}

void
check_listeners(StepCheck *check, List *const *listeners, Event first, Event last)
{
	for (Event event = first; event <= last; event++)
	{
		ErrorContextCallback scope;

		error_scope_begin(&scope, psprintf("listener for %s", event_names[event]));
		foreach_ptr(char, sql, listeners[event])
			check_script(check, sql, event_bindings(check->params));
		error_scope_end(&scope);
	}
}

ItemEnvironment
check_environment(const StepCheck *check)
{
	return (ItemEnvironment) {.params = check->params, .step_name = check->step->name, .checking = true,
	.footprint = footprint_create()};
}

static void
add_partition_values(void *arg)
{
	StepCheck  *check = arg;

	check->params = partitioner_bindings(check->step, check->params);
}

void
check_step(StepCheck *check, Bindings *job_params)
{
	const StepDefinition *step = check->step;
	const StepType *type = step_type_of(step);
	int			guc_level = NewGUCNestLevel();

	session_apply_in_scope(step);
	check->params = job_params;
	check_listeners(check, step->listeners, EVENT_BEFORE_STEP, EVENT_BEFORE_STEP);
	if (step->pacing.pause_while != NULL)
		check_value_query(check, step->pacing.pause_while, "pause_while", BOOLOID);

	/* Without the partitioner's columns, nothing that uses them can be checked. */
	if (step->partitioner == NULL || check_attempt(check, add_partition_values, check))
	{
		check_listeners(check, step->listeners, EVENT_BEFORE_CHUNK, EVENT_BEFORE_CHUNK);
		type->check(check);
		check_listeners(check, step->listeners, EVENT_AFTER_CHUNK, EVENT_ON_ERROR);
	}
	check->params = job_params;
	check_listeners(check, step->listeners, EVENT_AFTER_STEP, EVENT_ON_COMPLETION);
	AtEOXact_GUC(false, guc_level);
}
