/*
 * remote_write.h
 *		Writes that an extension such as Citus carries out on other servers.
 */
#ifndef STRIDE_QUERY_REMOTE_WRITE_H
#define STRIDE_QUERY_REMOTE_WRITE_H

#include "nodes/params.h"
#include "nodes/plannodes.h"

/* Is such an extension loaded? */
extern bool remote_writes_are_possible(void);

/* Is this a write that leaves no table for our executor to change? */
extern bool plan_writes_remotely(const PlannedStmt *plan);

/* Changes the raw tree of such a write as the extension needs.  False if no change was due. */
extern bool adapt_for_remote_write(Node *statement);

/* A setting that must be off while an analyzed statement is planned, or NULL. */
extern const char *setting_that_ships_items(Node *statement, List *queries, const char *sql, ParamListInfo params);

#endif							/* STRIDE_QUERY_REMOTE_WRITE_H */
