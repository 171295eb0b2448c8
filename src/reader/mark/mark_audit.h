/*
 * mark_audit.h
 *		Noticing that rows have arrived behind a mark, or are going to.
 */
#ifndef STRIDE_READER_MARK_MARK_AUDIT_H
#define STRIDE_READER_MARK_MARK_AUDIT_H

#include "reader/mark/late_rows.h"
#include "repository/marks.h"

/*
 * Fails if the key has not kept rising since the last run, and otherwise renews the
 * mark's evidence.  Call it before any query of the table, which may prune some.
 */
extern void mark_audit(const RisingKey *key, Mark *mark);

/* Fails if new rows would have keys up to "highest", which a row has. */
extern void audit_highest_key(const RisingKey *key, const char *highest);

/* After that, for a run that has moved the mark or waited.  All rows up to "through" are in, unless that is NULL. */
extern void mark_audit_seal(const RisingKey *key, Mark *mark, const char *through);

/* For a mark that a user has set. */
extern void mark_audit_set(const RisingKey *key, Mark *mark);

/* The highest value that the evidence has sealed, up to the mark; or NULL. */
extern const char *mark_audit_sealed(const RisingKey *key, const Mark *mark);

#endif							/* STRIDE_READER_MARK_MARK_AUDIT_H */
