/*
 * row_listing.h
 *		Listing the rows of a table's changed pages.
 */
#ifndef STRIDE_READER_MARK_ROW_LISTING_H
#define STRIDE_READER_MARK_ROW_LISTING_H

#include "reader/mark/changed_pages.h"
#include "reader/mark/row_entries.h"

/* From where changes are to be found. */
typedef struct ListingStart
{
	const Horizon *horizon;		/* NULL for all pages */
	List	   *writers;		/* the transactions that had changed the table by then, and were still open */
} ListingStart;

/* Loading NULL gives all pages. */
extern Jsonb *listing_start_store(ListingStart start);
extern ListingStart listing_start_load(Jsonb *stored);

/* It finds the changes of both.  They must have horizons. */
extern ListingStart listing_start_merge(ListingStart a, ListingStart b);

typedef struct RowListing
{
	const RisingKey *key;
	List	   *naming;
	ListingStart start;
	List	   *heaps;			/* ChangedHeaps, with their pages found */
	Snapshot	snapshot;		/* its own copy */
	const Horizon *horizon;		/* from just before that */
	Snapshot	earlier;		/* for the choices that need one; it must still be held */
	List	   *writers;		/* for the next start */
	TransactionId last_writer;	/* that was found to be one of them */
} RowListing;

/* "files" is what changed_heaps_files() gave for an earlier listing. */
extern RowListing *row_listing_begin(const RisingKey *key, List *naming, Jsonb *files, ListingStart start);

/* Returns the start for the next listing, provided that all heaps were read. */
extern ListingStart row_listing_end(RowListing *listing);

typedef enum RowChoice
{
	ROWS_PRESENT,
	ROWS_EARLIER,				/* in the earlier snapshot */
	ROWS_UNCHANGED,				/* in both */

	/* The versions that transactions between the snapshots wrote, and those that they updated.  Their entries tell by which. */
	ROWS_WRITTEN,
	ROWS_REPLACED
} RowChoice;

/* It may change the entries.  What it allocates is freed when it returns. */
typedef void (*PageVisitor) (BlockNumber page, PageEntries *entries, void *arg);

/* Visits the changed pages in order. */
extern void row_listing_read(RowListing *listing, const ChangedHeap *heap, RowChoice choice, PageVisitor visit, void *arg);

#endif							/* STRIDE_READER_MARK_ROW_LISTING_H */
