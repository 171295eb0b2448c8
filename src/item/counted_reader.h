/*
 * counted_reader.h
 *		The common part of readers whose rows have no key.
 */
#ifndef STRIDE_COUNTED_READER_H
#define STRIDE_COUNTED_READER_H

#include "item/reader.h"
#include "item/spool.h"

typedef struct CountedReader CountedReader;

struct CountedReader
{
	Reader		base;

	/* Runs the query, and passes all its rows to spool_add_row(). */
	void		(*fill) (CountedReader *reader, Spool *spool);

	Spool	   *spool;
	int64		rows;			/* committed */
	uint64		digest;			/* of those rows */
	int64		pending_rows;
	uint64		pending_digest;
};

/* Sets all but base.desc, base.total and base.statements. */
extern void counted_reader_init(CountedReader *reader,
								void (*fill) (CountedReader *reader, Spool *spool));

#endif							/* STRIDE_COUNTED_READER_H */
