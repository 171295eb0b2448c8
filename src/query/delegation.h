/*
 * delegation.h
 *		Writes that an extension such as Citus carries out on other servers.
 */
#ifndef STRIDE_DELEGATION_H
#define STRIDE_DELEGATION_H

#include "nodes/plannodes.h"

/* Is this a write that leaves no table for our executor to change? */
extern bool plan_delegates_write(const PlannedStmt *plan);

/* Fits the raw tree of such a write for that.  Returns false if it was fit already. */
extern bool adapt_for_delegation(Node *statement);

#endif							/* STRIDE_DELEGATION_H */
