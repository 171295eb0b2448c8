/*
 * meter.c
 *		Where a worker's time on a step goes, and the WAL that it writes.
 *
 * Unlike the counts of items, these include work that was rolled back.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "utils/timestamp.h"

#include "step/meter.h"
#include "step/watchdog.h"

void
meter_switch(Meter *meter, Activity activity)
{
	static const Counter counter_of[] = {
		[ACTIVITY_READ] = COUNT_READ_US, [ACTIVITY_WRITE] = COUNT_WRITE_US, [ACTIVITY_WAIT] = COUNT_WAIT_US
	};
	TimestampTz now = GetCurrentTimestamp();
	int64		lock_wait_us = watchdog_lock_wait_us();

	if (meter->activity != ACTIVITY_NONE)
	{
		int64		elapsed = Max(now - meter->since, 0);
		int64		waited = Min(lock_wait_us - meter->lock_wait_us, elapsed);

		meter->spent.n[counter_of[meter->activity]] += elapsed - waited;
		meter->spent.n[COUNT_WAIT_US] += waited;
		meter->spent.n[COUNT_WAL_BYTES] += (int64) (pgWalUsage.wal_bytes - meter->wal_bytes);
	}
	meter->activity = activity;
	meter->since = now;
	meter->wal_bytes = pgWalUsage.wal_bytes;
	meter->lock_wait_us = lock_wait_us;
}

void
meter_take(Meter *meter, Counters *counters)
{
	meter_switch(meter, meter->activity);
	counters_add(counters, &meter->spent);
	meter->spent = (Counters) {0};
}
