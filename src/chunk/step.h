/*
 * step.h
 *		Steps that run in chunks.
 */
#ifndef STRIDE_CHUNK_STEP_H
#define STRIDE_CHUNK_STEP_H

#include "chunk/pipeline.h"
#include "step/type.h"

extern const StepType chunk_step_type;
extern const StepType dml_step_type;

extern PipelineKind pipeline_kind_of(const StepRun *step);

#endif							/* STRIDE_CHUNK_STEP_H */
