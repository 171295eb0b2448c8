/*
 * places.h
 *		Looking for a row at the place where it was last seen.
 */
#ifndef STRIDE_QUERY_PLACES_H
#define STRIDE_QUERY_PLACES_H

#include "access/htup.h"
#include "storage/buf.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* Only a hint: the row may have moved since, and another may have taken its place. */
typedef struct RowPlace
{
	Oid			table;
	ItemPointerData ctid;
} RowPlace;

/* Goes from place to place in a heap, and keeps the last page pinned. */
typedef struct PlaceReader
{
	Relation	heap;
	BlockNumber pages;			/* 0 if the table is no heap */
	Buffer		buffer;
	HeapTupleData row;
} PlaceReader;

extern PlaceReader place_reader_begin(Relation table);

/* Sets "row", if the snapshot sees one at that place.  It lies in "buffer". */
extern bool place_reader_find(PlaceReader *reader, const ItemPointerData *ctid, Snapshot snapshot);

/* Unpins the page.  The reader can be used again. */
extern void place_reader_release(PlaceReader *reader);

#endif							/* STRIDE_QUERY_PLACES_H */
