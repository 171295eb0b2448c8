/*
 * prefault.h
 *		Mapping shared buffers into a new process ahead of their use.
 */
#ifndef STRIDE_PREFAULT_H
#define STRIDE_PREFAULT_H

#include "storage/block.h"
#include "utils/relcache.h"

extern void prefault_buffers_near(Relation table, BlockNumber block);

#endif							/* STRIDE_PREFAULT_H */
