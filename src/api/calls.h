/*
 * calls.h
 *		What the SQL-callable functions share.
 */
#ifndef STRIDE_API_CALLS_H
#define STRIDE_API_CALLS_H

#include "fmgr.h"

#include "job/launch.h"

/* The named arguments that are not null, as an object, with the function's name as "kind". */
extern Jsonb *call_arguments(FunctionCallInfo fcinfo);

/* The name of the function, for messages. */
extern char *called_function(FunctionCallInfo fcinfo);

/* For every function that changes anything. */
extern void begin_call(FunctionCallInfo fcinfo);

/* These raise an error for a null. */
extern Datum required_argument(FunctionCallInfo fcinfo, int index, const char *name);
extern char *name_argument(FunctionCallInfo fcinfo, int index);
extern int64 id_argument(FunctionCallInfo fcinfo, int index);

/* A null reads as an empty object, and as false. */
extern Jsonb *params_argument(FunctionCallInfo fcinfo, int index);
extern bool flag_argument(FunctionCallInfo fcinfo, int index);

/* Both raise an error unless it exists; the second also unless the caller has its owner's rights. */
extern Execution *require_any_execution(int64 id, Job **job);
extern Execution *require_execution(int64 id, Job **job);

/* Launches the job that the arguments "name", "params" and "stop_at" describe, and returns its execution. */
extern int64 launch_called_job(FunctionCallInfo fcinfo, LaunchMode mode);

/* In wait.c.  Raises an error unless the procedure is free to commit. */
extern void require_own_transaction(FunctionCallInfo fcinfo);

/* Commits, and waits.  A negative timeout is none. */
extern void wait_for_execution(int64 id, int64 timeout_ms);

#endif							/* STRIDE_API_CALLS_H */
