/*
 * projection.h
 *		What a whole step would take, from what one chunk took.
 */
#ifndef STRIDE_JOB_DRY_RUN_PROJECTION_H
#define STRIDE_JOB_DRY_RUN_PROJECTION_H

#include "chunk/pipeline.h"
#include "job/dry_run/written_relations.h"

typedef struct Expense
{
	double		seconds;
	double		wal_bytes;
	double		growth_bytes;	/* of tables and indexes; negative if unknown */
} Expense;

typedef struct ChunkMeasure
{
	int			items;
	double		scale;			/* the whole step over this chunk */
	double		seconds;
	WrittenRelations written;
} ChunkMeasure;

/* "opening" is what the step takes before its chunks. */
extern Expense project_step(const Pipeline *pipeline, const ChunkMeasure *chunk, Expense opening);

#endif							/* STRIDE_JOB_DRY_RUN_PROJECTION_H */
