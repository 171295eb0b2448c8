/*
 * confirmation.h
 *		Asking whether a reader still gives an item that it cannot compute again.
 */
#ifndef STRIDE_READER_CONFIRMATION_H
#define STRIDE_READER_CONFIRMATION_H

#include "reader/counted.h"
#include "rows/row_identity.h"

typedef struct Confirmation Confirmation;

/* For items of these columns, of a reader that can only be run whole.  Its position is not touched. */
extern Confirmation *confirmation_create(CountedReader *whole, TupleDesc columns, const Footprint *footprint);

/* For a query that may show more columns than its items.  "row_key" is NULL, or where they name a row of its source. */
extern Confirmation *query_confirmation_create(const ReaderQuery *query, int shown_columns, const ShownKey *row_key,
											   const Footprint *footprint);

/* Clears the flags of those suspect items that the reader gives now, with the same values. */
extern void confirm_items(Confirmation *confirmation, const Chunk *chunk, bool *is_suspect);

#endif							/* STRIDE_READER_CONFIRMATION_H */
