/*
 * stray_check.h
 *		Deciding whether a stray row is one that the reader would miss.
 */
#ifndef STRIDE_READER_MARK_STRAY_CHECK_H
#define STRIDE_READER_MARK_STRAY_CHECK_H

#include "compat.h"
#include "reader/mark/stray_rows.h"

typedef struct Stray
{
	StrayKind	kind;
	const char *value;
	bool		may_have_moved; /* from another partition, for all that is known */
} Stray;

/* Returns one such row, or NULL.  "wal_start" is where the WAL of the search's transactions begins. */
extern Stray *find_stray(StraySearch *search, XLogRecPtr wal_start);

pg_noreturn extern void report_stray(const RisingKey *key, const Stray *stray, const char *mark);

#endif							/* STRIDE_READER_MARK_STRAY_CHECK_H */
