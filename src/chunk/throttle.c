/*
 * throttle.c
 *		When the next chunk may start.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "base/role.h"
#include "chunk/throttle.h"
#include "definition/parameters.h"
#include "definition/parse.h"
#include "pg_stride.h"
#include "query/script.h"
#include "repository/jobs.h"
#include "shmem/slots.h"
#include "step/lock_wait.h"
#include "step/retry.h"
#include "step/transaction.h"

#define POLL_MS 250
#define LAG_SAMPLES 16

/* Where the WAL ended at some recent times, oldest first. */
typedef struct ReplicaLag
{
	int			count;
	struct
	{
		TimestampTz time;
		XLogRecPtr	position;
	}			samples[LAG_SAMPLES];
} ReplicaLag;

/* Items or bytes that had been used at a time, and not yet waited for at the maximum rate. */
typedef struct Debt
{
	double		amount;
	TimestampTz since;
} Debt;

struct Throttle
{
	StepRun    *step;
	const Tuning *tuning;

	Debt		items;
	Debt		wal;
	uint64		wal_charged;	/* of the process's total */
	double		wal_per_item;	/* in the last chunk; 0 if not known */

	ReplicaLag	lag;

	Statement  *pause_query;
	uint32		pause_signals;	/* the tuning that it was made for */
	JobRun		outer_job;		/* that was given it, if that is not the step's */
	bool		is_paused;
};

Throttle *
throttle_create(StepRun *step, const Tuning *tuning)
{
	Throttle   *throttle = MemoryContextAlloc(step->context, sizeof(Throttle));

	*throttle = (Throttle) {step, tuning, .wal_charged = pgWalUsage.wal_bytes};
	return throttle;
}

/* The workers of a step share its rates equally. */
static double
own_rate(const Throttle *throttle, double rate)
{
	return rate > 0 && throttle->step->is_shared ? rate / Max(team_size(throttle->step->id), 1) : rate;
}

static double
debt_at(const Debt *debt, double rate, TimestampTz time)
{
	return Max(debt->amount - rate * (double) (time - debt->since) / USECS_PER_SEC, 0);
}

static void
add_debt(const Throttle *throttle, Debt *debt, double rate, double amount, TimestampTz time)
{
	if (rate > 0)
		*debt = (Debt) {debt_at(debt, own_rate(throttle, rate), time) + amount, time};
}

/* Less than a millisecond cannot be slept, and stays owed. */
static int64
delay_ms(const Throttle *throttle, const Debt *debt, double rate)
{
	if (rate == 0)
		return 0;
	rate = own_rate(throttle, rate);
	return (int64) Min(1000 * debt_at(debt, rate, GetCurrentTimestamp()) / rate, PG_INT32_MAX);
}

int64
throttle_delay_ms(const Throttle *throttle)
{
	const Pacing *pacing = &throttle->tuning->pacing;
	int64		for_items = delay_ms(throttle, &throttle->items, pacing->max_rows_per_second);
	int64		for_wal = delay_ms(throttle, &throttle->wal, pacing->max_wal_rate);

	return Max(for_items, for_wal);
}

void
throttle_charge(Throttle *throttle, int items, TimestampTz started)
{
	const Pacing *pacing = &throttle->tuning->pacing;
	double		wal = (double) (pgWalUsage.wal_bytes - throttle->wal_charged);

	throttle->wal_charged = pgWalUsage.wal_bytes;
	if (items > 0)
		throttle->wal_per_item = wal / items;
	add_debt(throttle, &throttle->items, pacing->max_rows_per_second, items, started);
	add_debt(throttle, &throttle->wal, pacing->max_wal_rate, wal, started);
}

double
throttle_items_within(const Throttle *throttle, int64 milliseconds)
{
	const Pacing *pacing = &throttle->tuning->pacing;
	double		seconds = (double) milliseconds / 1000;
	double		items = MAX_CHUNK_ITEMS;

	if (pacing->max_rows_per_second > 0)
		items = seconds * own_rate(throttle, pacing->max_rows_per_second);
	if (pacing->max_wal_rate > 0 && throttle->wal_per_item > 0)
		items = Min(items, seconds * own_rate(throttle, pacing->max_wal_rate) / throttle->wal_per_item);
	return items;
}

/* Returns the least position replayed, and sets the greatest lag reported. */
static XLogRecPtr
slowest_standby(XLogRecPtr flushed, TimeOffset *reported_lag)
{
	XLogRecPtr	slowest = flushed;

	*reported_lag = 0;
	for (int i = 0; i < max_wal_senders; i++)
	{
		WalSnd	   *sender = &WalSndCtl->walsnds[i];

		/* Backups and WAL archivers replay nothing, and report no position. */
		SpinLockAcquire(&sender->mutex);
		if (sender->pid != 0 && !XLogRecPtrIsInvalid(sender->apply) && sender->apply < flushed)
		{
			slowest = Min(slowest, sender->apply);
			*reported_lag = Max(*reported_lag, sender->applyLag);
		}
		SpinLockRelease(&sender->mutex);
	}
	return slowest;
}

/*
 * The server's own figure changes only when a standby reports, which one that
 * is stuck does seldom, and pg_stat_replication hides it from most roles.  So
 * we also note when the WAL had reached which position, and see for ourselves
 * how old the oldest position is that some standby has not replayed.
 */
static bool
replica_lag_exceeds(ReplicaLag *lag, int64 limit_ms)
{
	TimestampTz now = GetCurrentTimestamp();
	TimeOffset	limit = limit_ms * 1000;
	XLogRecPtr	flushed = GetFlushRecPtr(NULL);
	TimeOffset	reported;
	XLogRecPtr	replayed = slowest_standby(flushed, &reported);
	int			passed = 0;

	while (passed < lag->count && lag->samples[passed].position <= replayed)
		passed++;
	lag->count -= passed;
	memmove(lag->samples, lag->samples + passed, lag->count * sizeof(lag->samples[0]));

	if (flushed > replayed && lag->count < LAG_SAMPLES &&
		(lag->count == 0 || now - lag->samples[lag->count - 1].time >= limit / (LAG_SAMPLES / 2)))
	{
		lag->samples[lag->count].time = now;
		lag->samples[lag->count++].position = flushed;
	}
	return reported > limit || (lag->count > 0 && now - lag->samples[0].time > limit);
}

static void
ask_pause_query(void *arg)
{
	Throttle   *throttle = arg;
	bool		isnull;

	if (throttle->pause_query == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(throttle->step->context);

		throttle->pause_query = value_query_create(throttle->tuning->pacing.pause_while, "pause_while",
												   running_job->params, BOOLOID);
		MemoryContextSwitchTo(caller);
	}
	throttle->is_paused = DatumGetBool(statement_value(throttle->pause_query, &isnull)) && !isnull;
}

/*
 * A condition that an outer job was given means what it would in that job.
 * The job is read from the tables, since a helper has not come through it.
 */
static void
ask_as_outer_job(Throttle *throttle)
{
	MemoryContext caller = MemoryContextSwitchTo(throttle->step->context);
	JobRun	   *job = &throttle->outer_job;
	StepRun		step = *throttle->step;
	RoleScope	scope;

	if (throttle->pause_query == NULL)
	{
		job->execution = execution_find(throttle->tuning->pause_execution_id);
		job->definition = definition_parse(job_definition_body(job->execution->definition_id));
	}
	role_scope_begin(&scope, GetUserId(), job->definition->search_path);
	if (throttle->pause_query == NULL)
	{
		job->params = bindings_extend(NULL, PARAMS_QUALIFIER, parameter_columns(job->definition));
		bindings_set_from_object(job->params, job->execution->params);
	}
	MemoryContextSwitchTo(caller);

	/* For stride.param() and the job's context. */
	step.params = job->params;
	run_within(job, &step, ask_pause_query, throttle);
	role_scope_end(&scope);
}

static void
evaluate_pause(void *arg)
{
	Throttle   *throttle = arg;
	StepRun    *step = throttle->step;
	ErrorContextCallback scope;

	step_transaction_begin(step);
	step_yield(step, YIELD_FOR_TABLES, NULL);
	meter_switch(&step->meter, ACTIVITY_WAIT);
	if (throttle->pause_signals != throttle->tuning->signals_seen)
		throttle->pause_query = NULL;
	throttle->pause_signals = throttle->tuning->signals_seen;
	error_scope_begin(&scope, "pause_while");
	if (throttle->is_paused)
		slot_show_wait("pause_while");
	if (throttle->tuning->pause_execution_id == step->job->execution->id)
		ask_pause_query(throttle);
	else
		ask_as_outer_job(throttle);
	error_scope_end(&scope);
	step_transaction_commit(step);
}

bool
throttle_holds_back(Throttle *throttle)
{
	StepRun    *step = throttle->step;
	const Pacing *pacing = &throttle->tuning->pacing;
	int64		delay;

	if ((delay = delay_ms(throttle, &throttle->items, pacing->max_rows_per_second)) > 0)
		step_idle(step, Min(delay, POLL_MS), "max_rows_per_second");
	else if ((delay = delay_ms(throttle, &throttle->wal, pacing->max_wal_rate)) > 0)
		step_idle(step, Min(delay, POLL_MS), "max_wal_rate");
	else if (pacing->max_replica_lag_ms > 0 && replica_lag_exceeds(&throttle->lag, pacing->max_replica_lag_ms))
		step_idle(step, POLL_MS / 5, "max_replica_lag");
	else if (pacing->pause_while != NULL && (!run_with_retry(step, evaluate_pause, throttle) || throttle->is_paused))
		step_idle(step, POLL_MS, "pause_while");
	else
		return false;
	return true;
}
