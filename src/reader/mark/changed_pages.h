/*
 * changed_pages.h
 *		Finding the pages of a table that may have had rows written since some moment.
 */
#ifndef STRIDE_READER_MARK_CHANGED_PAGES_H
#define STRIDE_READER_MARK_CHANGED_PAGES_H

#include "access/htup_details.h"
#include "access/xlogreader.h"
#include "utils/hsearch.h"
#include "utils/relcache.h"

#include "reader/mark/horizon.h"

typedef enum HeapHistory
{
	HEAP_IS_SAME,
	HEAP_IS_REFILED,			/* by TRUNCATE, VACUUM FULL or CLUSTER, after which a row has its own xmin */
	HEAP_IS_REWRITTEN,			/* by ALTER TABLE, which gives every row its xmin */
	HEAP_IS_NEW					/* to the table */
} HeapHistory;

/* The table, or one of its partitions or children. */
typedef struct ChangedHeap
{
	Relation	relation;
	HeapHistory history;
	Oid			former_file;	/* if it was refiled, and has the same columns */
	List	   *alterers;		/* if it has a new file: the ids that have altered its columns since, as integers */
	BlockNumber pages;
	int64		sealed_inserts; /* the rows in its pages that look like inserted strays */
	uint8	   *changed;		/* a bit for each page; NULL if none is set */
} ChangedHeap;

/* The OIDs of the table and of its partitions or children, as they are now.  It locks them. */
extern List *table_members(Oid table);

/* "files" is what changed_heaps_files() gave at "since"; or both are NULL. */
extern List *changed_heaps_open(Oid table, Jsonb *files, const Horizon *since);
extern Jsonb *changed_heaps_files(List *heaps);
extern char *changed_heap_name(const ChangedHeap *heap);
extern bool changed_heaps_include(List *heaps, HeapHistory history);

/* How many rows the statistics say have been deleted from each, or moved out; and by how many that has grown for one. */
extern Jsonb *changed_heaps_deletes(List *heaps);
extern int64 changed_heap_deletes_since(const ChangedHeap *heap, Jsonb *deletes);

extern void changed_heaps_close(List *heaps);

/* An index of the heaps by their files, and the heap that a block of a WAL record belongs to, or NULL. */
extern HTAB *changed_heaps_index(List *heaps);
extern ChangedHeap *changed_heap_of_block(HTAB *index, const DecodedBkpBlock *block);

/*
 * Sets the bits of at least those pages that transactions after "since" have
 * written.  Those have no WAL for the table before "wal_start", if that is valid.
 */
extern void changed_pages_find(List *heaps, const Horizon *since, XLogRecPtr wal_start);

/* The first such page from "page" on, or InvalidBlockNumber. */
extern BlockNumber changed_pages_next(const ChangedHeap *heap, BlockNumber page);

/* Has an update replaced this version of a row, or tried to? */
static inline bool
row_has_next_version(HeapTuple row)
{
	HeapTupleHeader header = row->t_data;

	return !(header->t_infomask & HEAP_XMAX_INVALID) && !HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask) &&
		!HeapTupleHeaderIsSpeculative(header) && !ItemPointerEquals(&row->t_self, &header->t_ctid);
}

#endif							/* STRIDE_READER_MARK_CHANGED_PAGES_H */
