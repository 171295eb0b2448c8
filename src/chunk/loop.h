/*
 * loop.h
 *		Read, process, write, commit, repeat.
 */
#ifndef STRIDE_CHUNK_LOOP_H
#define STRIDE_CHUNK_LOOP_H

#include "chunk/pipeline.h"
#include "step/run.h"

/* Runs step->partition, as StepType.run does.  Returns STRIDE_STARTED if the pipeline has become outdated. */
extern Status chunk_loop_run(StepRun *step, Pipeline *pipeline);

/* As StepType.abandon. */
extern void chunk_loop_abandon(StepRun *step);

#endif							/* STRIDE_CHUNK_LOOP_H */
