/*
 * history.h
 *		Deleting jobs and their past.
 */
#ifndef STRIDE_REPOSITORY_HISTORY_H
#define STRIDE_REPOSITORY_HISTORY_H

#include "repository/instances.h"

/*
 * Deletes the executions of completed and abandoned instances that ended
 * before a time, and returns their number.  It covers the jobs that a role
 * has the rights of, or all for InvalidOid, and at most "limit" instances if
 * that is not 0.
 */
extern int64 history_purge(TimestampTz before, Oid role, int64 limit);

/*
 * Purges the closed runs of an instance's series but for the newest: "kept" of
 * those that did something, and a tenth as many of those that found no items.
 * A run with skipped items that await a replay is spared.
 */
extern void history_trim(const Instance *instance, int kept);

extern void history_drop_job(int64 job_id);

#endif							/* STRIDE_REPOSITORY_HISTORY_H */
