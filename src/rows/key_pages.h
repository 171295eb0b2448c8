/*
 * key_pages.h
 *		Going through a keyed query's rows, page by page.
 */
#ifndef STRIDE_ROWS_KEY_PAGES_H
#define STRIDE_ROWS_KEY_PAGES_H

#include "reader/reader.h"
#include "rows/keyed_query.h"
#include "rows/read_ahead.h"
#include "rows/row_locks.h"

typedef enum PagingMode
{
	/* Each chunk reads current rows. */
	READ_CURRENT_ROWS,

	/* The same, for a step that does not write them, so that they may be read a little early. */
	READ_RECENT_ROWS,

	/* Each chunk reads current keys; the writer reads the rows itself. */
	READ_CURRENT_KEYS,

	/* The query runs once. */
	READ_ONE_SNAPSHOT
} PagingMode;

/* In key_ranges.c: the reader of such pages.  Its items carry their keys: see item_key().  "locks" may be NULL. */
extern Reader *key_ranges_create(KeyedQuery *keyed, PagingMode mode, const RowLocks *locks);

typedef struct KeyPages
{
	KeyedQuery *keyed;
	Statement  *statement;		/* shows how the rows are found */
	double		estimated_rows;
	HeldResult *held;			/* NULL if pages come from an index */
	ReadAhead  *ahead;			/* NULL if rows must not be read early */

	RangeStatement *scans[ITEM_AND_KEY + 1];
	int			limit_binding;
	int64		lookahead;		/* rows past a page's end to ask for, to see its ties */
} KeyPages;

typedef struct KeyPage
{
	const KeyedQuery *keyed;
	KeyedColumns columns;		/* a held result has no KEY_ONLY */
	Chunk	   *rows;

	bool		has_more;
	HeldResult *held;			/* to discard its rows from once they are done; or NULL */
} KeyPage;

extern KeyPages *key_pages_create(KeyedQuery *keyed, PagingMode mode);

/* Begins with all the rows, and returns the last key: one with no values if there are none. */
extern Key	key_pages_start(KeyPages *pages);
extern void key_pages_restart(KeyPages *pages, const KeyRange *remaining);

/* Fills the page from the start of what remains. */
extern void key_pages_read(KeyPages *pages, const KeyRange *range, KeyPage *page);

/* A RowCallback that takes rows until the KeyPage is full and the next has another key. */
extern bool key_page_take_row(TupleTableSlot *row, void *arg);

static inline Key
key_page_key(const KeyPage *page, int index)
{
	return item_key(page->keyed, page->columns, &page->rows->items[index]);
}

#endif							/* STRIDE_ROWS_KEY_PAGES_H */
