/*
 * arrange.h
 *		Putting a query's reader together, for the way that has been chosen.
 */
#ifndef STRIDE_READER_ARRANGE_H
#define STRIDE_READER_ARRANGE_H

#include "reader/way.h"

/* Its ReaderMethods.arrange. */
extern Reader *arrange_query_reader(Reader *base, const ItemEnvironment *environment);

/* The same for a reader that runs once, and whose query we cannot see. */
extern Reader *arrange_unseen_query(Reader *reader, bool materializes, const ItemEnvironment *environment);

#endif							/* STRIDE_READER_ARRANGE_H */
