/*
 * stored_result.h
 *		Stores all that another reader gives, and reads from that copy.
 */
#ifndef STRIDE_READER_STORED_RESULT_H
#define STRIDE_READER_STORED_RESULT_H

#include "reader/stale_items.h"

typedef struct ResultSource
{
	Reader	   *reader;			/* runs its query once */
	TupleDesc	columns;		/* of its items, with their key */
	int			shown_columns;
	List	   *row_keys;		/* ShownKeys */
	bool		checks_unread;	/* also the overwritten tables that it does not read */
	ItemChecks	checks;			/* all but their list */
	bool		refetches_by_key;	/* a skipped item is read again by that reader */
} ResultSource;

extern Reader *stored_result_create(const ResultSource *from, const ItemEnvironment *environment);

/* For a reader that runs once: fails if a function or trigger has shown its stored plan to be unsafe. */
extern void check_plan_still_holds(const ItemEnvironment *environment);

/* The tables that the reader's functions read as the result was stored count as read now, too. */
extern void declare_stored_reads(const ItemEnvironment *environment);

#endif							/* STRIDE_READER_STORED_RESULT_H */
