/*
 * row_samples.h
 *		A few rows of a table, kept as hashes, to know the table by.
 */
#ifndef STRIDE_EFFECTS_ROW_SAMPLES_H
#define STRIDE_EFFECTS_ROW_SAMPLES_H

#include "nodes/pg_list.h"

/* Each sample is an object (Jsonb), from a column's name to its type and hash. */
typedef struct RowSamples
{
	List	   *any;			/* from all over the table */
	List	   *written;		/* by the current transaction */
	List	   *deleted;		/* by it */
	TransactionId xmin;			/* of a row that it wrote */
} RowSamples;

/*
 * "heaps" are the open Relations that hold the table's rows.  The samples in "any"
 * leave out the columns named in "changing".  No rows are sampled for a role that
 * may not read them all.
 */
extern RowSamples sample_rows(Oid table, List *heaps, List *changing);

/* Are at least so many of the samples among the table's rows? */
extern bool find_samples(List *heaps, List *samples, int wanted);

#endif							/* STRIDE_EFFECTS_ROW_SAMPLES_H */
