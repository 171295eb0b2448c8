/*
 * output_paths.h
 *		Making sure that no partition writes over another's file.
 */
#ifndef STRIDE_FILE_OUTPUT_PATHS_H
#define STRIDE_FILE_OUTPUT_PATHS_H

#include "query/bindings.h"

/* "partitions" are objects (Jsonb) with values for the last columns of "params". */
extern void check_distinct_paths(Jsonb *writer, Bindings *params, List *partitions);

#endif							/* STRIDE_FILE_OUTPUT_PATHS_H */
