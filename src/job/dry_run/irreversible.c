/*
 * irreversible.c
 *		Keeping SQL from doing what a rollback does not undo.
 *
 * Reading a step's SQL would not show what its functions and triggers do, so
 * hooks look at each function, statement and command as it is about to run.
 * This prevents accidents; it does not confine a role that means harm.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "commands/proclang.h"
#include "parser/parsetree.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "job/dry_run/irreversible.h"
#include "pg_stride.h"

static bool must_be_reversible;
static object_access_hook_type next_object_access;
static ProcessUtility_hook_type next_process_utility;

/* The beginnings of the names of volatile built-in functions that a rollback undoes, or need not. */
static const char *const harmless_builtins[] = {
	"array_s", "clock_timestamp", "current_query", "currval", "gen_random_uuid", "lastval", "lo_cr",
	"lo_from_bytea", "lo_get", "lo_put", "lo_unlink", "nextval", "pg_advisory_xact_", "pg_current_",
	"pg_database_size", "pg_indexes_size", "pg_is_", "pg_lock_status", "pg_ls_", "pg_notify",
	"pg_partition_", "pg_read_", "pg_relation_size", "pg_sleep", "pg_stat_file", "pg_stat_get_",
	"pg_table_size", "pg_total_relation_size", "pg_try_advisory_xact_", "query_to_xml", "random",
	"set_config", "timeofday", "ts_", "uuidv"
};

static void
refuse(const char *deed)
{
	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_IRREVERSIBLE),
			 errmsg("a dry run cannot %s", deed)));
}

static bool
language_is_trusted(Oid language)
{
	HeapTuple	tuple = SearchSysCache1(LANGOID, ObjectIdGetDatum(language));
	bool		trusted;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for language %u", language);
	trusted = ((Form_pg_language) GETSTRUCT(tuple))->lanpltrusted;
	ReleaseSysCache(tuple);
	return trusted;
}

static bool
is_harmless(Form_pg_proc function)
{
	if (function->provolatile != PROVOLATILE_VOLATILE || language_is_trusted(function->prolang))
		return true;
	if (function->prolang == INTERNALlanguageId)
	{
		for (int i = 0; i < (int) lengthof(harmless_builtins); i++)
			if (strncmp(NameStr(function->proname), harmless_builtins[i], strlen(harmless_builtins[i])) == 0)
				return true;
		return false;
	}

	/* Our own functions change only tables, and a parallel-safe one changes nothing. */
	return function->prolang == ClanguageId &&
		(function->proparallel == PROPARALLEL_SAFE ||
		 getExtensionOfObject(ProcedureRelationId, function->oid) == get_extension_oid(STRIDE_EXTENSION, false));
}

static void
check_function(Oid id)
{
	HeapTuple	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(id));
	bool		harmless;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", id);
	harmless = is_harmless((Form_pg_proc) GETSTRUCT(tuple));
	ReleaseSysCache(tuple);
	if (!harmless)
		refuse(psprintf("call function \"%s\"", get_func_name(id)));
}

static void
check_object_access(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (must_be_reversible && access == OAT_FUNCTION_EXECUTE)
		check_function(object);
	if (next_object_access != NULL)
		next_object_access(access, catalog, object, part, arg);
}

/* Rows may be routed to any partition. */
static void
check_target(Oid target)
{
	ListCell   *cell;

	foreach(cell, get_rel_relkind(target) == RELKIND_PARTITIONED_TABLE ?
			find_all_inheritors(target, NoLock, NULL) : list_make1_oid(target))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			refuse(psprintf("write to foreign table \"%s\"", get_rel_name(lfirst_oid(cell))));
	}
}

static void
check_command(Node *command)
{
	if (IsA(command, CopyStmt) && (!((CopyStmt *) command)->is_from || ((CopyStmt *) command)->is_program))
		refuse("copy to a file, or run a program");
	if (IsA(command, CopyStmt))
		check_target(RangeVarGetRelid(((CopyStmt *) command)->relation, NoLock, false));
	if (IsA(command, PrepareStmt) || IsA(command, DeallocateStmt) || IsA(command, DiscardStmt) ||
		IsA(command, LoadStmt) || IsA(command, CheckPointStmt))
		refuse(psprintf("run %s", CreateCommandName(command)));
	foreach_ptr(DefElem, option, IsA(command, DoStmt) ? ((DoStmt *) command)->args : NIL)
	{
		if (strcmp(option->defname, "language") == 0 &&
			!language_is_trusted(get_language_oid(defGetString(option), false)))
			refuse("run code in an untrusted language");
	}
}

static void
check_process_utility(PlannedStmt *plan, const char *text, bool read_only_tree,
					  ProcessUtilityContext context, ParamListInfo params,
					  QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *completion)
{
	if (must_be_reversible)
		check_command(plan->utilityStmt);
	next_process_utility(plan, text, read_only_tree, context, params, environment, dest, completion);
}

/* The hooks are installed by the first dry run, so other sessions pay nothing for them. */
static void
install_hooks(void)
{
	next_object_access = object_access_hook;
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	object_access_hook = check_object_access;
	ProcessUtility_hook = check_process_utility;
}

Footprint *
watch_reversible_footprint(void)
{
	Footprint  *footprint = footprint_create();

	footprint->check_write = check_target;
	footprint_watch(footprint);
	return footprint;
}

void
run_reversibly(Action action, void *arg)
{
	bool		was_checked = must_be_reversible;
	Footprint  *outer = footprint_watch(NULL);

	if (next_process_utility == NULL)
		install_hooks();
	must_be_reversible = true;
	watch_reversible_footprint();
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		must_be_reversible = was_checked;
		footprint_watch(outer);
	}
	PG_END_TRY();
}
