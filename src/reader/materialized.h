/*
 * materialized.h
 *		Stores all that another reader gives, and reads from that copy.
 */
#ifndef STRIDE_READER_MATERIALIZED_H
#define STRIDE_READER_MATERIALIZED_H

#include "reader/reader.h"
#include "rows/keyed_query.h"

/*
 * "source" runs its query once; "keyed" is that query if it has a key, or else
 * NULL.  The copy is made if "always" is set or several workers share the step.
 * Otherwise this reader only passes calls on.
 */
extern Reader *materialized_reader_create(Reader *source, const KeyedQuery *keyed, bool always,
										  const ItemEnvironment *environment);

#endif							/* STRIDE_READER_MATERIALIZED_H */
