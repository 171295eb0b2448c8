/*
 * mark_audit.h
 *		Noticing that rows have arrived behind a mark, or are going to.
 */
#ifndef STRIDE_READER_MARK_AUDIT_H
#define STRIDE_READER_MARK_AUDIT_H

#include "reader/rising_key.h"
#include "repository/marks.h"

/* Fails if the key has not kept rising since the mark was moved.  May renew the mark's evidence. */
extern void mark_audit(const RisingKey *key, Mark *mark);

/* Fails if new rows would have keys up to "highest", which a row has. */
extern void audit_highest_key(const RisingKey *key, const char *highest);

/* For a mark that is being moved.  "is_settled" says that no row can still arrive up to its new value. */
extern Jsonb *mark_evidence(const RisingKey *key, bool is_settled);

#endif							/* STRIDE_READER_MARK_AUDIT_H */
