/*
 * delegation.h
 *		Writes that an extension such as Citus carries out on other servers.
 */
#ifndef STRIDE_DELEGATION_H
#define STRIDE_DELEGATION_H

#include "query/statement.h"

/* Is this a write that leaves no table for our executor to change? */
extern bool plan_delegates_write(const PlannedStmt *plan);

/* Changes the raw tree of such a write as the extension needs.  False if no change was due. */
extern bool adapt_for_delegation(Node *statement);

/* A setting that must be off while an analyzed statement is planned, or NULL. */
extern const char *setting_that_ships_items(Statement *statement);

#endif							/* STRIDE_DELEGATION_H */
