/*
 * arrange.h
 *		Choosing how a reader goes through the rows of its query.
 */
#ifndef STRIDE_READER_ARRANGE_H
#define STRIDE_READER_ARRANGE_H

#include "reader/reader.h"
#include "reader/rising_key.h"
#include "rows/row_identity.h"

/* A paging or cursor reader, before it is known what the step writes. */
typedef struct QueryReader
{
	Reader		base;
	ReaderQuery *query;
	List	   *locking_clauses;	/* of its own */
	bool		runs_once;
	bool		materializes;
	RisingKey  *rising_key;		/* NULL unless it is incremental */
} QueryReader;

/* Its ReaderMethods.arrange. */
extern Reader *arrange_query_reader(Reader *base, const ItemEnvironment *environment);

/* The same for a reader that runs once, and whose query we cannot see. */
extern Reader *arrange_unseen_query(Reader *reader, bool materializes, const ItemEnvironment *environment);

#endif							/* STRIDE_READER_ARRANGE_H */
