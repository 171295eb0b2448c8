/*
 * key_pages.h
 *		Finding the pages that have the rows with some keys.
 */
#ifndef STRIDE_READER_MARK_KEY_PAGES_H
#define STRIDE_READER_MARK_KEY_PAGES_H

#include "reader/mark/changed_pages.h"
#include "reader/mark/rising_key.h"

/* Gives the lowest and the highest key of the range that has this number. */
typedef void (*KeyRangeSource) (int number, Datum *bounds, void *arg);

/*
 * Replaces the heap's changed pages by at least those in which a snapshot that
 * has already been taken sees a row with a key in one of the ranges.
 */
extern void key_pages_find(ChangedHeap *heap, const RisingKey *key, int ranges, KeyRangeSource source, void *arg);

#endif							/* STRIDE_READER_MARK_KEY_PAGES_H */
