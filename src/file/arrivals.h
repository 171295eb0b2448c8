/*
 * arrivals.h
 *		Reading each file once, over all the runs of a step.
 */
#ifndef STRIDE_FILE_ARRIVALS_H
#define STRIDE_FILE_ARRIVALS_H

#include "file/file_reader.h"

/* Of the step, for the values of the parameters in the reader's path. */
extern int64 arrivals_mark(Jsonb *definition, const ItemEnvironment *environment);

/* The paths that are yet to be loaded, wholly or in part.  Refuses a file that has changed since it was loaded. */
extern List *select_unloaded(FileReader *reader, int64 mark_id, List *paths);

/* For an incremental reader, leaves out the files that are still being written.  It may wait a moment to see. */
extern List *select_settled(const FileReader *reader, List *paths);

#endif							/* STRIDE_FILE_ARRIVALS_H */
