/*
 * key_mark.h
 *		Moving the mark of a reader that has a rising key.
 */
#ifndef STRIDE_READER_MARK_KEY_MARK_H
#define STRIDE_READER_MARK_KEY_MARK_H

#include "reader/mark/late_rows.h"
#include "reader/reader.h"
#include "repository/marks.h"

/* The values, as an object of texts, of the parameters that the reader uses. */
extern Jsonb *key_mark_params(const RisingKey *key);

/* What a run has to read. */
typedef struct MarkedWork
{
	Mark	   *mark;
	List	   *ranges;			/* UnreadRanges, in order */
	LateRows   *late;			/* up to the mark's value; NULL if nothing is new */
} MarkedWork;

/*
 * Moves the mark to the highest key there is now, and adds the keys that it
 * passes to its unread ranges.  "late" is made in the given context, and the
 * mark is sealed as far as that says.
 */
extern MarkedWork key_mark_take_new_rows(const RisingKey *key, const ItemEnvironment *environment, MemoryContext context);

/* All rows up to this value are in.  A chunk may read them once this has committed. */
extern void key_mark_seal(const RisingKey *key, const ItemEnvironment *environment, const char *through);

/* Has the next run begin after this value, or for NULL at the first row. */
extern void key_mark_set(const RisingKey *key, const ItemEnvironment *environment, const char *value);

/* The ends of an unread range, as they are stored. */
extern Jsonb *range_end_store(const RisingKey *key, Key end);
extern Key	range_end_load(const RisingKey *key, Jsonb *end);
extern const char *range_end_value(Jsonb *end);

#endif							/* STRIDE_READER_MARK_KEY_MARK_H */
