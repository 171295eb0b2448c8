/*
 * errors.h
 *		Catching, annotating and storing errors.
 */
#ifndef STRIDE_BASE_ERRORS_H
#define STRIDE_BASE_ERRORS_H

#include "utils/jsonb.h"

#include "compat.h"

/* Marks the error of a function that works only inside a job. */
#define NOT_IN_JOB_HINT "It is for the SQL that a job runs."

typedef void (*Action) (void *arg);

/*
 * These return the action's error, allocated in the current memory context,
 * or NULL if it had none.  Those that undo roll a successful action back too.
 */
extern ErrorData *try_in_subtransaction(Action action, void *arg);
extern ErrorData *try_and_undo(Action action, void *arg);
extern ErrorData *try_and_undo_if(Action action, void *arg, const bool *undo);
extern ErrorData *try_at_top_level(Action action, void *arg);

/* In PG_CATCH: the error, copied into a context, which becomes current. */
extern ErrorData *take_error(MemoryContext context);

extern bool error_is_interruption(int sqlerrcode);

/* Raises such an error again; returns any other, or NULL, as it is. */
extern ErrorData *raise_if_interruption(ErrorData *error);

extern bool error_is_timeout(const ErrorData *error);
extern ErrorData *error_create(int sqlerrcode, char *message, char *detail, char *hint);
extern void error_add_context(ErrorData *error, const char *line);

/* Refuses a depth past MAX_NESTING.  "what" is a plural noun. */
extern void check_nesting(int depth, const char *what);

/* For an error that came while another was being dealt with; NULL is ignored. */
extern void log_secondary_error(const ErrorData *error);
extern char *clip_for_message(const char *text);

extern Jsonb *error_to_json(const ErrorData *error);
extern ErrorData *error_from_json(Jsonb *json);

/* Adds one line of context to every message until error_scope_end(). */
extern void error_scope_begin(ErrorContextCallback *scope, const char *line);
extern void error_scope_end(ErrorContextCallback *scope);

/* Reports an error's position within "text" rather than the client's query. */
extern void sql_scope_begin(ErrorContextCallback *scope, const char *text);

#endif							/* STRIDE_BASE_ERRORS_H */
