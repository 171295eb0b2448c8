/*
 * row_listing.h
 *		Choosing the rows that a pass of a census is to record.
 */
#ifndef STRIDE_READER_MARK_ROW_LISTING_H
#define STRIDE_READER_MARK_ROW_LISTING_H

#include "access/htup.h"

#include "reader/mark/changed_pages.h"
#include "reader/mark/place_ranges.h"
#include "reader/mark/row_naming.h"
#include "repository/censuses.h"

typedef enum ListingScope
{
	LIST_CHANGES,				/* the rows that earlier passes have not listed as they are now */
	LIST_PLACES,				/* all rows in some places, after a listing of the changes */
	LIST_ALL
} ListingScope;

typedef struct RowListing
{
	const RisingKey *key;
	const Census *census;
	RowNaming	naming;
	ListingScope scope;
	PlaceRanges places;			/* in which the listing is complete */
	List	   *heaps;			/* ChangedHeaps, with their pages found */
	Snapshot	snapshot;
	const Horizon *before;		/* the snapshot was taken */
	const Horizon *after;
	const Horizon *seen;		/* that of the last pass's snapshot; NULL if no heap is the same */

	/* The census has the rows up to the first of these keys, and takes those up to the second. */
	Datum		sealed;
	Datum		next_sealed;

	/* Is lowered to the oldest transaction from before "before" that has written a row, and is still to end. */
	int64		oldest_writer;
} RowListing;

/* Adds to the changed pages those on which earlier passes left rows for this one; or for any later one. */
extern void row_listing_recall(const RowListing *listing, bool takes_all);

/* Takes the listed rows of a page, and their keys.  What it allocates is freed when it returns. */
typedef void (*PageVisitor) (HeapTuple rows, const Datum *keys, int count, void *arg);

extern void row_listing_read(RowListing *listing, const ChangedHeap *heap, PageVisitor visit, void *arg);

#endif							/* STRIDE_READER_MARK_ROW_LISTING_H */
