/*
 * refetch.h
 *		Reading a skipped item again, for a replay.
 */
#ifndef STRIDE_REPLAY_REFETCH_H
#define STRIDE_REPLAY_REFETCH_H

#include "reader/reader.h"
#include "repository/replays.h"

/* A skipped item to read again.  A reader adds the items of several to the chunk in their order. */
struct Refetch
{
	SkippedItem skipped;

	/* Its items in the chunk: none if it is gone.  Refetches of one key may share theirs. */
	int			first_item;
	int			end_item;
};

/* The member of a locator that has the values of a key. */
#define LOCATOR_KEY_VALUES "at"

/* The member that says that the item must be written together with that of the record before. */
#define LOCATOR_IS_TIED "tied"

typedef void (*ItemMaker) (Reader *reader, const SkippedItem *skipped, Datum *values, bool *isnull);

/* Makes one item for each refetch, which is unreadable if "make" fails. */
extern void refetch_each(Reader *reader, Refetch *refetches, int count, Chunk *chunk, ItemMaker make);

/*
 * For readers that cannot find an item again, so that it is made from its record.
 * Their items have "columns", but show only the first.  This member has the others.
 */
#define LOCATOR_HIDDEN "hidden"

extern void locate_with_hidden(Reader *reader, TupleDesc columns, Chunk *chunk, int ordinal, ItemOrigin *origin);
extern void refetch_with_hidden(Reader *reader, TupleDesc columns, Refetch *refetches, int count, Chunk *chunk);

/*
 * The reader's own methods; without those, an item is made from its record.
 * What amend_skipped() gave replaces what was read.
 */
extern void reader_locate(Reader *reader, Chunk *chunk, int ordinal, ItemOrigin *origin);
extern void reader_refetch(Reader *reader, Refetch *refetches, int count, Chunk *chunk);

pg_noreturn extern void report_unfit_skip(const char *detail);

#endif							/* STRIDE_REPLAY_REFETCH_H */
