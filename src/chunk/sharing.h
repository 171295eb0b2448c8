/*
 * sharing.h
 *		Sharing a chunk step's rows among its workers.
 */
#ifndef STRIDE_CHUNK_SHARING_H
#define STRIDE_CHUNK_SHARING_H

#include "chunk/pipeline.h"
#include "step/run.h"

/* Would several workers give the result of one? */
extern bool pipeline_allows_workers(const Pipeline *pipeline, const StepDefinition *step);

/*
 * If the step has too few partitions for so many workers, makes new ones of
 * what remains of step->partition, completes that, and returns true.  The
 * reader is at the committed position, and no transaction is open.
 */
extern bool cut_remainder(StepRun *step, Pipeline *pipeline, int workers);

#endif							/* STRIDE_CHUNK_SHARING_H */
