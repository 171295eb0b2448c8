/*
 * counted.h
 *		The common part of readers whose rows have no key.
 */
#ifndef STRIDE_READER_COUNTED_H
#define STRIDE_READER_COUNTED_H

#include "reader/reader.h"
#include "rows/held_result.h"

typedef struct CountedReader CountedReader;

struct CountedReader
{
	Reader		base;

	/* Runs the query, and passes all its rows to held_result_add_row(). */
	void		(*fill) (CountedReader *reader, HeldResult *held);

	Bitmapset  *digested;		/* the columns that the bounds name */
	int64		rows;			/* committed */
	uint64		digest;			/* of those rows */
	int64		pending_rows;
	uint64		pending_digest;
};

/* Sets all but base.desc, base.total and base.statements. */
extern void counted_reader_init(CountedReader *reader,
								void (*fill) (CountedReader *reader, HeldResult *held));

/* Runs the query, and replaces the rows of "held" with its result. */
extern void counted_reader_fill(CountedReader *reader, HeldResult *held);

/* Runs a query once. */
extern Reader *counted_query_create(SelectStmt *query, const char *text, TupleDesc desc, Bindings *params);

#endif							/* STRIDE_READER_COUNTED_H */
