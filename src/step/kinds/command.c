/*
 * command.c
 *		The step that runs an operating-system program.
 */
#include "postgres.h"

#include <sys/wait.h>

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "base/json.h"
#include "base/transaction.h"
#include "base/values.h"
#include "query/template.h"
#include "repository/contexts.h"
#include "repository/steps.h"
#include "shmem/slots.h"
#include "step/check.h"
#include "step/kinds/kinds.h"
#include "step/kinds/program.h"
#include "step/transaction.h"

#define DEFAULT_SEARCH_PATH "PATH=/usr/local/bin:/usr/bin:/bin"

/* Not the data directory, where a stray file can do harm. */
#define DEFAULT_DIRECTORY "/"

#define MAX_EXIT_STATUS		255
#define MAX_DETAIL_BYTES	2000

static void
check_exit_codes(Jsonb *exit_codes)
{
	if (exit_codes != NULL && !JB_ROOT_IS_OBJECT(exit_codes))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("exit_codes must be a JSON object"),
				 errhint("Write it like {\"1\": \"NO DATA\", \"2\": \"FAILED\"}.")));
	foreach_ptr(char, key, json_keys(exit_codes))
	{
		long		status = strtol(key, NULL, 10);
		JsonbValue *code = json_member(exit_codes, key);

		if (status < 0 || status > MAX_EXIT_STATUS || strcmp(key, psprintf("%ld", status)) != 0)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("key \"%s\" of exit_codes is not an exit status from 0 to %d",
							key, MAX_EXIT_STATUS)));
		if (code == NULL || code->type != jbvString || code->val.string.len == 0)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("exit code for exit status %s must be a string that is not empty", key)));
		check_exit_code(json_text(exit_codes, key));
	}
}

static void
check_variables(Jsonb *variables, const Bindings *params)
{
	if (variables != NULL && !JB_ROOT_IS_OBJECT(variables))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("env must be a JSON object"),
				 errhint("Write it like {\"LANG\": \"C.UTF-8\"}.")));
	foreach_ptr(char, name, json_keys(variables))
	{
		if (name[0] == '\0' || strchr(name, '=') != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("invalid name for an environment variable: \"%s\"", name),
					 errdetail("A name cannot be empty or contain \"=\".")));
		if (json_text(variables, name) != NULL)
			template_check(json_text(variables, name), params);
	}
}

static void
command_check(StepCheck *check)
{
	Jsonb	   *options = check->step->options;
	List	   *arguments = json_texts(options, "argv");
	const char *directory = json_text(options, "working_dir");

	if (arguments == NIL || list_member_ptr(arguments, NULL))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("argv must name a program, and have no null element"),
				 errhint("Write it like ARRAY['gzip', '--', '{file}'].")));
	foreach_ptr(char, argument, arguments)
		template_check(argument, check->params);
	if (directory != NULL)
		template_check(directory, check->params);
	check_variables(json_child(options, "env"), check->params);
	check_exit_codes(json_child(options, "exit_codes"));
}

static void
check_privilege(void)
{
	if (!has_privs_of_role(GetUserId(), ROLE_PG_EXECUTE_SERVER_PROGRAM))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to run a command"),
				 errdetail("Only roles with privileges of the \"%s\" role may run programs on the server.",
						   "pg_execute_server_program")));
}

static List *
expand_arguments(Jsonb *options, const Bindings *params)
{
	List	   *arguments = NIL;

	foreach_ptr(char, argument, json_texts(options, "argv"))
		arguments = lappend(arguments, arguments == NIL ? template_expand_path(argument, params, false) :
							template_expand(argument, params));
	return arguments;
}

static char *
expand_directory(Jsonb *options, const Bindings *params)
{
	const char *template = json_text(options, "working_dir");
	char	   *directory = template_expand_path(template ? template : DEFAULT_DIRECTORY, params, false);

	if (!is_absolute_path(directory))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("working directory \"%s\" is not an absolute path", directory)));
	return directory;
}

/* A variable that "env" sets to null is left out. */
static List *
expand_environment(Jsonb *options, const Bindings *params)
{
	static char *minimal[] = {DEFAULT_SEARCH_PATH, NULL};
	Jsonb	   *variables = json_child(options, "env");
	List	   *environment = NIL;

	for (char **entry = json_bool(options, "inherit_env", false) ? environ : minimal; *entry != NULL; entry++)
	{
		if (!json_has_key(variables, pnstrdup(*entry, strcspn(*entry, "="))))
			environment = lappend(environment, *entry);
	}
	foreach_ptr(char, name, json_keys(variables))
	{
		const char *value = json_text(variables, name);

		if (value != NULL)
			environment = lappend(environment, psprintf("%s=%s", name, template_expand(value, params)));
	}
	return environment;
}

static bool
job_is_stopping(void *job)
{
	return stop_is_due(job);
}

static Program
prepare_program(StepRun *step)
{
	Jsonb	   *options = step->definition->options;
	Program		program = {.should_stop = job_is_stopping, .arg = step->job};

	step_transaction_begin(step);
	check_privilege();
	program.arguments = expand_arguments(options, step->params);
	program.directory = expand_directory(options, step->params);
	program.environment = expand_environment(options, step->params);
	program.timeout_ms = Max(step->definition->timeout_ms, 0);
	step_transaction_commit(step);
	slot_show_wait("command");
	return program;
}

static bool
has_exited(const ProgramResult *result)
{
	return result->end == PROGRAM_EXITED && WIFEXITED(result->wait_status);
}

/* The step's exit code, or NULL if it has failed. */
static const char *
map_exit_status(Jsonb *options, const ProgramResult *result)
{
	const char *code;

	if (!has_exited(result))
		return NULL;
	code = json_text(json_child(options, "exit_codes"), psprintf("%d", WEXITSTATUS(result->wait_status)));
	if (code == NULL)
		return WEXITSTATUS(result->wait_status) == 0 ? status_name(STRIDE_COMPLETED) : NULL;
	return strcmp(code, status_name(STRIDE_FAILED)) == 0 ? NULL : code;
}

static void
keep_in_context(const StepRun *step, const char *key, Datum value, Oid type)
{
	context_set((ContextRef) {CONTEXT_STEP, step->id}, key, OidIsValid(type) ? value_to_json(value, type) : NULL);
}

/* Not under the step's timeout, which is the program's. */
static void
record_result(StepRun *step, const ProgramResult *result, const char *exit_code)
{
	bookkeeping_begin();
	PushActiveSnapshot(GetTransactionSnapshot());
	keep_in_context(step, "stdout", CStringGetTextDatum(result->output[PROGRAM_STDOUT]), TEXTOID);
	keep_in_context(step, "stderr", CStringGetTextDatum(result->output[PROGRAM_STDERR]), TEXTOID);
	keep_in_context(step, "exit_status", Int32GetDatum(WEXITSTATUS(result->wait_status)),
					has_exited(result) ? INT4OID : InvalidOid);
	if (exit_code != NULL)
	{
		step_choose_exit_code(step->id, exit_code);
		step->added.n[COUNT_COMMIT] = 1;
		step_save_progress(step, NULL, true);
	}
	PopActiveSnapshot();
	bookkeeping_commit(COMMIT_DURABLE);
}

static int
errdetail_output(const ProgramResult *result)
{
	const char *output = result->output[result->output[PROGRAM_STDERR][0] ? PROGRAM_STDERR : PROGRAM_STDOUT];
	int			length = (int) strlen(output);

	if (length > MAX_DETAIL_BYTES)
		output += pg_mbcliplen(output, length, length - MAX_DETAIL_BYTES);
	return length > 0 ? errdetail("Its output ended with: %s", pchomp(output)) : 0;
}

static void
report_failure(const Program *program, const ProgramResult *result)
{
	const char *name = linitial(program->arguments);
	int			status = result->wait_status;

	if (result->end == PROGRAM_TIMED_OUT)
	{
		/* By this error_is_timeout() tells it from an operator's cancel. */
		errno = ETIMEDOUT;
		ereport(ERROR,
				(errcode(ERRCODE_QUERY_CANCELED),
				 errmsg("program \"%s\" was killed at its timeout of %lld ms", name,
						(long long) program->timeout_ms),
				 errdetail_output(result)));
	}
	ereport(ERROR,
			(errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
			 WIFEXITED(status) ?
			 errmsg("program \"%s\" failed with exit status %d", name, WEXITSTATUS(status)) :
			 errmsg("program \"%s\" was ended by signal %d: %s", name, WTERMSIG(status),
					pg_strsignal(WTERMSIG(status))),
			 errdetail_output(result)));
}

static Status
command_run(StepRun *step)
{
	Program		program = prepare_program(step);
	ProgramResult result = program_run(&program);
	const char *exit_code = map_exit_status(step->definition->options, &result);

	record_result(step, &result, exit_code);
	if (result.end == PROGRAM_STOPPED)
		return STRIDE_STOPPED;
	if (exit_code == NULL)
		report_failure(&program, &result);
	return STRIDE_COMPLETED;
}

static bool
command_has_external_effects(const StepDefinition *definition)
{
	return true;
}

const StepType command_step_type = {
	.kind = "command",
	.check = command_check,
	.run = command_run,
	.has_external_effects = command_has_external_effects,
};
