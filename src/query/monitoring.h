/*
 * monitoring.h
 *		Telling the server which statement a worker runs.
 */
#ifndef STRIDE_QUERY_MONITORING_H
#define STRIDE_QUERY_MONITORING_H

#include "base/errors.h"

/* The line of context that SPI gives an error. */
#define STATEMENT_CONTEXT "SQL statement \"%s\""

/* Meanwhile pg_stat_activity, current_query() and the log show "sql", unless this is a client's session. */
extern void run_and_report(const char *sql, Action action, void *arg);

/* The SQL that raised an error, if it was the last to fail in this process; else NULL. */
extern const char *failed_statement(const ErrorData *error);

#endif							/* STRIDE_QUERY_MONITORING_H */
