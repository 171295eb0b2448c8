/*
 * stray_rows.h
 *		Finding the rows that were written with keys that had been sealed.
 */
#ifndef STRIDE_READER_MARK_STRAY_ROWS_H
#define STRIDE_READER_MARK_STRAY_ROWS_H

#include "reader/mark/changed_pages.h"
#include "reader/mark/rising_key.h"

/* No transaction after the horizon should write a row with a key up to the value. */
typedef struct Seal
{
	Datum		through;
	const Horizon *horizon;
} Seal;

typedef struct StraySearch
{
	const RisingKey *key;
	List	   *heaps;			/* ChangedHeaps, with their pages found */
	List	   *seals;
	const Seal *seal_of_heaps;	/* the highest from before any of them was new, or NULL */
	bool		has_new_column; /* in the key's place, which updates have filled */
	Jsonb	   *deletes;		/* from changed_heaps_deletes() at "since" */

	/* The transactions that ended between these two are judged.  The second may gain some that are running. */
	const Horizon *since;
	Horizon    *until;

	/* Is lowered to the oldest of those after "until" that has written the table. */
	int64		oldest_writer;

	/* Is set if the pages have a row with a sealed key, but no longer show when it was inserted. */
	bool		lacks_origins;
} StraySearch;

typedef enum StrayKind
{
	STRAY_INSERTED,
	STRAY_ARRIVED,				/* by an update, or in a way that is no longer known */
	STRAY_ATTACHED,

	/* The old version of a row that went to another partition, where it looks inserted. */
	MOVED_ROW,
	MOVED_UNSEALED_ROW			/* given as well as MOVED_ROW, if a page shows that */
} StrayKind;

#define STRAY_KINDS (MOVED_UNSEALED_ROW + 1)

/* The value lasts until the visitor returns. */
typedef void (*StrayVisitor) (StrayKind kind, TransactionId xid, Datum value, void *arg);

extern void stray_rows_in_pages(StraySearch *search, StrayVisitor visit, void *arg);

/* Gives only inserts and moves.  Returns false if it had only the later part of that WAL. */
extern bool stray_rows_in_wal(StraySearch *search, XLogRecPtr start, StrayVisitor visit, void *arg);

#endif							/* STRIDE_READER_MARK_STRAY_ROWS_H */
