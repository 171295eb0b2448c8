/*
 * key_probes.h
 *		Small queries about the values that a rising key has now.
 */
#ifndef STRIDE_READER_KEY_PROBES_H
#define STRIDE_READER_KEY_PROBES_H

#include "storage/itemptr.h"

#include "reader/rising_key.h"

/* In these, either end of the range may be NULL for none. */
extern char *probe_highest_key(const RisingKey *key, const char *after, const char *through);
extern double probe_estimated_rows(const RisingKey *key, const char *after, const char *through);
extern bool probe_has_more_rows(const RisingKey *key, const char *after, const char *through, int rows);

/* For a sequence: the value up to which the table lacks none of those that follow "after"; or "after". */
extern const char *probe_first_gap(const RisingKey *key, const char *after);

/* Does the reader have a row with this value? */
extern bool probe_has_key(const RisingKey *key, const char *value);

typedef struct PlacedKey
{
	Datum		value;
	ItemPointerData place;
} PlacedKey;

/* The table's rows with the highest values up to "through", as PlacedKeys.  That takes a privilege, and an index. */
extern bool can_probe_last_rows(const RisingKey *key);
extern List *probe_last_rows(const RisingKey *key, const char *through, int rows);

extern void check_no_null_keys(const RisingKey *key);

#endif							/* STRIDE_READER_KEY_PROBES_H */
