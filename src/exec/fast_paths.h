/*
 * fast_paths.h
 *		What the rest of pg_stride sees of the faster plan nodes.
 */
#ifndef STRIDE_EXEC_FAST_PATHS_H
#define STRIDE_EXEC_FAST_PATHS_H

#include "query/statement.h"

/* For a process that is about to run steps.  May be called again. */
extern void fast_paths_install(void);

extern bool would_insert_in_bulk(Statement *statement);

/* The current transaction does one pass of an update. */
extern void note_pass_of_update(void);

#endif							/* STRIDE_EXEC_FAST_PATHS_H */
