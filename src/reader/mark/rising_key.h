/*
 * rising_key.h
 *		The key of an incremental reader, and what makes its values rise.
 */
#ifndef STRIDE_READER_MARK_RISING_KEY_H
#define STRIDE_READER_MARK_RISING_KEY_H

#include "utils/jsonb.h"
#include "utils/relcache.h"

#include "rows/keyed_query.h"

typedef enum KeySource
{
	KEY_FROM_SEQUENCE,
	KEY_FROM_CLOCK,				/* the server's, no earlier than the start of the writing transaction */
	KEY_IS_LAGGING_TIME,		/* a row is written within the lag of the time that it has */
	KEY_IS_LAGGING_VALUE		/* a row is written within the lag of any with a key as high */
} KeySource;

/*
 * Only the first column of the key has to rise, and a "value" is one of that
 * column, as text.  The other columns order its ties.
 */
typedef struct RisingKey
{
	KeyedQuery *keyed;
	KeySource	source;
	TableColumn column;
	Oid			type;
	Oid			sequence;		/* that its default draws from, or InvalidOid */
	int64		lag_us;
	int64		rounding_us;	/* by how much the column's precision can move a time */
} RisingKey;

/* Refuses a key by which rows could be missed.  "definition" is the reader's. */
extern RisingKey *rising_key_create(KeyedQuery *keyed, Jsonb *definition);

/* Does its default give each row a value of its own, from a sequence or as a uuid? */
extern bool column_is_generated_id(TableColumn column);

/* Its number in the table, or in a partition or child of that. */
extern AttrNumber rising_key_column_in(const RisingKey *key, Relation heap);

/* Says which column it is, in a form that a dump keeps. */
extern char *rising_key_name(const RisingKey *key);

/* The highest whole key that has this value; for NULL, one with no values. */
extern Key	rising_key_at(const RisingKey *key, const char *value);

/* Compares two values, as datums, in the order of the key. */
static inline int
rising_key_compare(const RisingKey *key, Datum a, Datum b)
{
	return ApplySortComparator(a, false, b, false, &key->keyed->keyset->columns[0].comparator);
}

/* Of two values, where NULL is lower than any. */
extern const char *rising_key_lower(const RisingKey *key, const char *a, const char *b);
extern const char *rising_key_higher(const RisingKey *key, const char *a, const char *b);
extern bool rising_key_is_below(const RisingKey *key, const char *a, const char *b);

/* For a time: the highest value that only rows from before that instant can have. */
extern char *rising_key_before(const RisingKey *key, TimestampTz instant);

#endif							/* STRIDE_READER_MARK_RISING_KEY_H */
