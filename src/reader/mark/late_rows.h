/*
 * late_rows.h
 *		Learning when no more rows can arrive with keys up to some value.
 */
#ifndef STRIDE_READER_MARK_LATE_ROWS_H
#define STRIDE_READER_MARK_LATE_ROWS_H

#include "reader/mark/rising_key.h"

/* What it says holds for snapshots that are taken after its last poll. */
typedef struct LateRows
{
	const RisingKey *key;
	const char *target;
	TimestampTz created;
	MemoryContext context;		/* of what a poll finds */

	bool		knows_writers;	/* no transaction but these can still write such a row */
	List	   *writers;		/* OpenTransactions */

	bool		are_all_in;
	const char *all_in_through; /* the target if so; else another value up to which they are, or NULL */
	const char *waiting_for;
	int			awaited_pid;	/* or 0 */
} LateRows;

/* "target" must have been the key of a committed row by now. */
extern LateRows *late_rows_create(const RisingKey *key, const char *target);

/* Takes no lock, and does not wait. */
extern void late_rows_poll(LateRows *late);

/* Polls for as long as an ordinary transaction may take. */
extern void late_rows_wait_briefly(LateRows *late);

#endif							/* STRIDE_READER_MARK_LATE_ROWS_H */
