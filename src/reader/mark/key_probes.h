/*
 * key_probes.h
 *		Small queries about the values that a rising key has now.
 */
#ifndef STRIDE_READER_MARK_KEY_PROBES_H
#define STRIDE_READER_MARK_KEY_PROBES_H

#include "reader/mark/rising_key.h"

/* In these, either end of the range may be NULL for none. */
extern char *probe_highest_key(const RisingKey *key, const char *after, const char *through);
extern double probe_estimated_rows(const RisingKey *key, const char *after, const char *through);
extern bool probe_has_more_rows(const RisingKey *key, const char *after, const char *through, int rows);

/* For a sequence: the value up to which the table lacks none of those that follow "after"; or "after". */
extern const char *probe_first_gap(const RisingKey *key, const char *after);

#define KEYS_PER_PROBE 10000

/* The highest of these values, up to "through" unless that is NULL, that a row of the reader has; or NULL. */
extern char *probe_highest_among(const RisingKey *key, List *values, const char *through);

extern void check_no_null_keys(const RisingKey *key);

#endif							/* STRIDE_READER_MARK_KEY_PROBES_H */
