/*
 * dml.h
 *		One statement, run range by range of a table's key.
 */
#ifndef STRIDE_DML_DML_H
#define STRIDE_DML_DML_H

#include "chunk/pipeline.h"

extern void dml_open(Pipeline *pipeline, const StepDefinition *step,
					 const ItemEnvironment *environment);

/* Writes as the pipeline does, and passes on the rows changed, except by MERGE. */
extern void dml_preview(Pipeline *pipeline, ItemList *items, RowCallback callback, void *arg);

#endif							/* STRIDE_DML_DML_H */
