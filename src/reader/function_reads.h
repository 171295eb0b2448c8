/*
 * function_reads.h
 *		Foreseeing that a reader's functions will read what the step writes.
 */
#ifndef STRIDE_READER_FUNCTION_READS_H
#define STRIDE_READER_FUNCTION_READS_H

#include "effects/footprint.h"
#include "rows/row_identity.h"

/* Adds a read of each table that the step writes and that the text of a function names. */
extern void declare_foreseen_reads(const ReaderQuery *query, Footprint *footprint);

/* Has a function read what the step changes, though its text does not say so? */
extern bool has_unforeseen_read(const ReaderQuery *query, const Footprint *footprint);

#endif							/* STRIDE_READER_FUNCTION_READS_H */
