/*
 * meter.h
 *		Where a worker's time on a step goes, and the WAL that it writes.
 */
#ifndef STRIDE_STEP_METER_H
#define STRIDE_STEP_METER_H

#include "datatype/timestamp.h"

#include "repository/partitions.h"

typedef enum Activity
{
	ACTIVITY_NONE,				/* such as running the steps of a split, which have their own meters */
	ACTIVITY_READ,
	ACTIVITY_WRITE,
	ACTIVITY_WAIT
} Activity;

/* Starts zeroed. */
typedef struct Meter
{
	Activity	activity;
	TimestampTz since;
	uint64		wal_bytes;		/* the process's totals at that time */
	int64		lock_wait_us;
	Counters	spent;			/* and not yet taken */
} Meter;

/* Charges what was spent since the last call to the activity that it named. */
extern void meter_switch(Meter *meter, Activity activity);

/* Moves all that has been spent into a partition's counters. */
extern void meter_take(Meter *meter, Counters *counters);

#endif							/* STRIDE_STEP_METER_H */
