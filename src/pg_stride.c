/*
 * pg_stride.c
 *		Loading the library, and its settings.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "pg_stride.h"
#include "shmem/anchor.h"
#include "shmem/mailbox.h"
#include "shmem/on_commit.h"

PG_MODULE_MAGIC;

#define DEFAULT_MAX_WORKERS 4
#define DEFAULT_HISTORY_RUNS 1000

const char	stride_version[] = STRIDE_VERSION;

int			stride_max_workers = DEFAULT_MAX_WORKERS;
int			stride_auto_resume = AUTO_RESUME_CRASH;
int			stride_history_retention = 0;
int			stride_history_runs = DEFAULT_HISTORY_RUNS;
bool		stride_fast_paths = true;

static const struct config_enum_entry auto_resume_options[] = {
	{"crash", AUTO_RESUME_CRASH, false},
	{"always", AUTO_RESUME_ALWAYS, false},
	{"off", AUTO_RESUME_OFF, false},
	{"false", AUTO_RESUME_OFF, true},
	{NULL, 0, false}
};

PGDLLEXPORT void _PG_init(void);

static void
define_settings(void)
{
	DefineCustomIntVariable("stride.max_workers",
							"Sets the maximum number of workers that run jobs, in all databases.",
							"They count against max_worker_processes.  With 0, launches only queue.",
							&stride_max_workers, DEFAULT_MAX_WORKERS, 0, 1024,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("stride.auto_resume",
							 "Sets when an interrupted job is resumed unaided.",
							 "\"crash\" is after a crash or restart; \"always\" also after a promotion.",
							 &stride_auto_resume, AUTO_RESUME_CRASH, auto_resume_options,
							 PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("stride.history_retention",
							"Sets how long the executions of closed instances are kept.",
							"0 keeps them until stride.purge() is called.",
							&stride_history_retention, 0, 0, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_MIN, NULL, NULL, NULL);
	DefineCustomIntVariable("stride.history_runs",
							"Sets how many runs of a job with the same given parameters are kept.",
							"0 keeps them all.",
							&stride_history_runs, DEFAULT_HISTORY_RUNS, 0, 1000000,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("stride.fast_paths",
							 "Enables the faster plan nodes in a job's statements.",
							 "Off, the server's own plan nodes do all the work.",
							 &stride_fast_paths, true,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved(STRIDE_SCHEMA);
}

/* Preloading adds only that the launcher starts with the server, and not at the first call. */
void
_PG_init(void)
{
	define_settings();
	anchor_note_library_loaded();
	on_commit_install();
	if (process_shared_preload_libraries_in_progress && !IsBinaryUpgrade)
		launcher_start_with_server();
}
