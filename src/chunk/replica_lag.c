/*
 * replica_lag.c
 *		How far the slowest standby is behind.
 *
 * The server's own figure changes only when a standby reports, which one that
 * is stuck does seldom, and pg_stat_replication hides it from most roles.  So
 * we also note when the WAL had reached which position, and see for ourselves
 * how old the oldest position is that some standby has not replayed.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "chunk/replica_lag.h"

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

bool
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
