/*
 * delegation.h
 *		Writes that an extension such as Citus carries out on other servers.
 */
#ifndef STRIDE_DELEGATION_H
#define STRIDE_DELEGATION_H

#include "query/statement.h"

/* Is this a write that leaves no table for our executor to change? */
extern bool plan_delegates_write(const PlannedStmt *plan);

/* Fits the raw tree of such a write for that.  Returns false if it was fit already. */
extern bool adapt_for_delegation(Node *statement);

/* A setting that must be off while an analyzed statement is planned, or NULL. */
extern const char *setting_that_ships_items(Statement *statement);

#endif							/* STRIDE_DELEGATION_H */
