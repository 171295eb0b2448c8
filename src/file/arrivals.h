/*
 * arrivals.h
 *		Reading each file once, over all the runs of a step.
 */
#ifndef STRIDE_FILE_ARRIVALS_H
#define STRIDE_FILE_ARRIVALS_H

#include "file/file_reader.h"

/* Of the step, for the values of the parameters in the reader's path. */
extern int64 arrivals_mark(Jsonb *definition, const ItemEnvironment *environment);

/*
 * Of these paths, those that are yet to be loaded and have not changed for
 * "min_age_ms".  Refuses a file that has changed since it was loaded.
 */
extern List *select_arrivals(FileReader *reader, int64 mark_id, List *paths, int64 min_age_ms);

#endif							/* STRIDE_FILE_ARRIVALS_H */
