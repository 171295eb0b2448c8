/*
 * checkpoint.h
 *		Saving a partition's progress, once for every chunk.
 */
#ifndef STRIDE_REPOSITORY_CHECKPOINT_H
#define STRIDE_REPOSITORY_CHECKPOINT_H

#include "repository/partitions.h"

/* A NULL checkpoint keeps the stored one. */
extern void checkpoint_save(Partition *partition, const Counters *counters, Jsonb *checkpoint,
							bool completes);

#endif							/* STRIDE_REPOSITORY_CHECKPOINT_H */
