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

/* Bring the evidence up to date, when a run has moved the mark, and when a user has. */
extern void mark_audit_moved(const RisingKey *key, Mark *mark, const LateRows *late);
extern void mark_audit_set(const RisingKey *key, Mark *mark);

/* What a poll that was made just now adds to the evidence, or NULL. */
extern Jsonb *mark_seal(const LateRows *late);

#endif							/* STRIDE_READER_MARK_MARK_AUDIT_H */
