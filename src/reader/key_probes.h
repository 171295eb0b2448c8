/*
 * key_probes.h
 *		Small queries about the values that a rising key has now.
 */
#ifndef STRIDE_READER_KEY_PROBES_H
#define STRIDE_READER_KEY_PROBES_H

#include "reader/rising_key.h"

/* In these, either end of the range may be NULL for none. */
extern char *probe_highest_key(const RisingKey *key, const char *after, const char *through);
extern double probe_estimated_rows(const RisingKey *key, const char *after, const char *through);
extern bool probe_has_more_rows(const RisingKey *key, const char *after, const char *through, int rows);

/* For a sequence: the value up to which the table lacks none of those that follow "after"; or "after". */
extern const char *probe_first_gap(const RisingKey *key, const char *after);

/* Fails if the data shows that the key has not been rising. */
extern void check_key_has_risen(const RisingKey *key, const char *mark, const char *highest);

#endif							/* STRIDE_READER_KEY_PROBES_H */
