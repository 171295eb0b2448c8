/*
 * row_entries.h
 *		What a census records of a row.
 */
#ifndef STRIDE_READER_MARK_ROW_ENTRIES_H
#define STRIDE_READER_MARK_ROW_ENTRIES_H

#include "access/htup_details.h"

#include "reader/mark/row_naming.h"

/* Rows that nothing tells apart have equal entries. */
typedef struct RowEntry
{
	int64		place;			/* the key as a number, or else its hash */
	uint32		hash;			/* of the columns that name the row */
	Datum		key;			/* only while the row is at hand */
} RowEntry;

/* In the order of their places and hashes. */
typedef struct PageEntries
{
	int			count;
	RowEntry	items[MaxHeapTuplesPerPage];
} PageEntries;

typedef struct EntryMaker EntryMaker;

/* For the rows of the table, or of one of its partitions or children. */
extern EntryMaker *entry_maker_create(const RisingKey *key, List *naming, Relation heap);

/* A row whose key is null has no entry.  With "writers", those of a row differ from one transaction to another. */
extern void page_entries_make(const EntryMaker *maker, HeapTuple rows, const TransactionId *writers, int count, PageEntries *entries);

/* Leaves in each only those that the other lacks. */
extern void page_entries_drop_common(PageEntries *a, PageEntries *b);

/* For a key that fits in 64 bits, a place and a value can be had from each other. */
extern bool key_is_place(const RisingKey *key);
extern Datum key_at_place(const RisingKey *key, int64 place);

#endif							/* STRIDE_READER_MARK_ROW_ENTRIES_H */
