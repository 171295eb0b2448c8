/*
 * stored_result.h
 *		Stores all that another reader gives, and reads from that copy.
 */
#ifndef STRIDE_READER_STORED_RESULT_H
#define STRIDE_READER_STORED_RESULT_H

#include "reader/reader.h"
#include "rows/row_identity.h"

/*
 * "source" runs its query once, and "query" is that query, or NULL.  A skipped
 * item is read again from the source if "refetches_by_key" is set.
 */
extern Reader *stored_result_create(Reader *source, const ReaderQuery *query, bool refetches_by_key,
									const ItemEnvironment *environment);

/* For a reader that runs once: fails if a function or trigger has shown its stored plan to be unsafe. */
extern void check_plan_still_holds(const ItemEnvironment *environment);

/* The tables that the reader's functions read as the result was stored count as read now, too. */
extern void declare_stored_reads(const ItemEnvironment *environment);

#endif							/* STRIDE_READER_STORED_RESULT_H */
