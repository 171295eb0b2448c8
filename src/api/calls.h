/*
 * calls.h
 *		What the SQL-callable functions share.
 */
#ifndef STRIDE_API_CALLS_H
#define STRIDE_API_CALLS_H

#include "fmgr.h"

#include "compat.h"
#include "repository/executions.h"
#include "repository/jobs.h"

/* The named arguments that are not null, as an object, with the function's name as "kind". */
extern Jsonb *call_arguments(FunctionCallInfo fcinfo);

/* For every function that changes anything. */
extern void begin_call(const char *function);

/* These raise an error for a null; parameters may be null, for none. */
extern Datum required_argument(FunctionCallInfo fcinfo, int index, const char *name);
extern char *name_argument(FunctionCallInfo fcinfo, int index);
extern int64 id_argument(FunctionCallInfo fcinfo, int index);
extern Jsonb *params_argument(FunctionCallInfo fcinfo, int index);
extern bool flag_argument(FunctionCallInfo fcinfo, int index);

/* Both raise an error unless it exists; the second also unless the caller has its owner's rights. */
extern Execution *require_any_execution(int64 id, Job **job);
extern Execution *require_execution(int64 id, Job **job);

#endif							/* STRIDE_API_CALLS_H */
