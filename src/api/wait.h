/*
 * wait.h
 *		Procedures that wait for an execution.
 */
#ifndef STRIDE_API_WAIT_H
#define STRIDE_API_WAIT_H

#include "fmgr.h"

/* Raises an error unless the procedure is free to commit. */
extern void require_own_transaction(FunctionCallInfo fcinfo, const char *procedure);

/* Commits, and waits.  A negative timeout is none. */
extern void wait_for_execution(int64 id, int64 timeout_ms);

#endif							/* STRIDE_API_WAIT_H */
