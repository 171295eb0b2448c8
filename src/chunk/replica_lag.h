/*
 * replica_lag.h
 *		How far the slowest standby is behind.
 */
#ifndef STRIDE_CHUNK_REPLICA_LAG_H
#define STRIDE_CHUNK_REPLICA_LAG_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

#define LAG_SAMPLES 16

/* Where the WAL ended at some recent times, oldest first.  Starts zeroed. */
typedef struct ReplicaLag
{
	int			count;
	struct
	{
		TimestampTz time;
		XLogRecPtr	position;
	}			samples[LAG_SAMPLES];
} ReplicaLag;

extern bool replica_lag_exceeds(ReplicaLag *lag, int64 limit_ms);

#endif							/* STRIDE_CHUNK_REPLICA_LAG_H */
