/*
 * protection.c
 *		What each of a step's transactions does to stay right while the world moves.
 *
 * It locks the step's tables before it takes a snapshot, and looks whether they
 * are still the same.  Before it commits, it looks whether its functions and
 * triggers have used tables that call for more care than it took.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "base/transaction.h"
#include "chunk/protection.h"
#include "reader/later_rows.h"
#include "repository/steps.h"
#include "step/lock_wait.h"
#include "step/transaction.h"
#include "step/watchdog.h"

/* SQL's advisory locks have 1 or 2 here. */
#define TURN_LOCK_SPACE 0x5354

/* After each conflict, locks are taken for twice as many chunks, up to this. */
#define MAX_LOCKING_CHUNKS 256

/* Chunks that need not take turns share the lock, since another worker may have found that they must. */
static void
take_turn(const StepRun *step, const Pipeline *pipeline)
{
	LOCKTAG		tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (step->id >> 32), (uint32) step->id, TURN_LOCK_SPACE);
	LockAcquire(&tag, pipeline->isolation.needs_turns ? ExclusiveLock : ShareLock, false, false);
}

bool
protect_transaction(StepRun *step, Pipeline *pipeline)
{
	if (step->is_shared)
		take_turn(step, pipeline);
	if (!table_watch_lock(pipeline->tables))
	{
		pipeline->is_outdated = pipeline->has_other_tables = true;
		transaction_abort();
		return false;
	}
	if (OidIsValid(pipeline->reader->inspected_table))
		(void) find_all_inheritors(pipeline->reader->inspected_table, AccessShareLock, NULL);
	PushActiveSnapshot(GetTransactionSnapshot());
	step->footprint->activity = TELLING_LISTENERS;
	later_rows_watch(pipeline->reader->later_rows);
	return true;
}

static bool
go_on_to_read(StepRun *step, Pipeline *pipeline)
{
	step_yield(step, YIELD_FOR_TABLES, NULL);
	if (!protect_transaction(step, pipeline))
		return false;
	meter_switch(&step->meter, ACTIVITY_READ);
	step->footprint->activity = READING_ITEMS;
	return true;
}

bool
begin_reading(StepRun *step, Pipeline *pipeline)
{
	step_transaction_open(step, pipeline->reader->needs_snapshot);
	return go_on_to_read(step, pipeline);
}

bool
begin_polling(StepRun *step, Pipeline *pipeline)
{
	step_transaction_open_at(step, XACT_READ_COMMITTED);
	return go_on_to_read(step, pipeline);
}

static bool
listing_must_end(void)
{
	return stop_is_due(running_job);
}

void
allow_for_listing(void)
{
	disable_timeout(STATEMENT_TIMEOUT, false);
	watchdog_end_when(listing_must_end);
}

bool
chunk_needs_snapshot(Pipeline *pipeline)
{
	pipeline->forgoes_locks = pipeline->isolation.may_try_snapshot && pipeline->locking_chunks == 0;
	return pipeline->forgoes_locks || pipeline->isolation.protection == PROTECT_BY_SNAPSHOT;
}

static bool
took_enough_care(Pipeline *pipeline)
{
	ChunkIsolation taken = pipeline->isolation;

	if (!pipeline_has_news(pipeline))
		return true;
	pipeline_review(pipeline);
	return !pipeline->is_outdated && pipeline->isolation.protection <= taken.protection &&
		(taken.needs_turns || !pipeline->isolation.needs_turns) &&
		(!pipeline->forgoes_locks || pipeline->isolation.may_try_snapshot);
}

bool
chunk_may_commit(StepRun *step, Pipeline *pipeline, const Chunk *chunk, int count)
{
	/* The commit would run them too late to be seen. */
	pipeline->environment->footprint->activity = WRITING_ITEMS;
	AfterTriggerFireDeferred();
	if (!took_enough_care(pipeline))
		return false;
	later_rows_check(pipeline->reader->later_rows, step->partition, chunk, count);
	if (IsolationUsesXactSnapshot())
		check_tables_unaltered(pipeline->environment->footprint, table_watch_locked(pipeline->tables));
	table_watch_note(pipeline->tables);
	return true;
}

void
note_chunk_committed(StepRun *step, Pipeline *pipeline)
{
	Jsonb	   *states = table_watch_committed(pipeline->tables);

	if (pipeline->forgoes_locks)
		pipeline->locking_spell /= 2;
	else if (pipeline->locking_chunks > 0)
		pipeline->locking_chunks--;

	/* Workers share the step's row, which under repeatable read would fail their chunks. */
	if (states != NULL)
	{
		bookkeeping_begin();
		step_note_tables(step->id, states);
		bookkeeping_commit(COMMIT_ASYNC);
	}
}

void
go_back_to_locks(Pipeline *pipeline)
{
	pipeline->locking_spell = Min(2 * pipeline->locking_spell + 2, MAX_LOCKING_CHUNKS);
	pipeline->locking_chunks = pipeline->locking_spell;
}

/* A function that raises this SQLSTATE itself might do so for ever. */
bool
lost_to_other_writer(const StepRun *step, const Pipeline *pipeline, const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && step->definition->isolation == ISOLATION_UNSET &&
		pipeline->isolation.protection == PROTECT_BY_SNAPSHOT && error->domain != NULL &&
		strcmp(error->domain, PG_TEXTDOMAIN("postgres")) == 0;
}
