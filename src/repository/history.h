/*
 * history.h
 *		Deleting jobs and their past.
 */
#ifndef STRIDE_REPOSITORY_HISTORY_H
#define STRIDE_REPOSITORY_HISTORY_H

#include "datatype/timestamp.h"

/*
 * Deletes the executions of completed and abandoned instances that ended
 * before a time, and returns their number.  It covers the jobs that a role
 * has the rights of, or all for InvalidOid, and at most "limit" instances if
 * that is not 0.
 */
extern int64 history_purge(TimestampTz before, Oid role, int64 limit);

extern void history_drop_job(int64 job_id);

#endif							/* STRIDE_REPOSITORY_HISTORY_H */
