/*
 * worker.h
 *		The processes that the launcher starts.
 */
#ifndef STRIDE_RUNTIME_WORKER_H
#define STRIDE_RUNTIME_WORKER_H

#include "postmaster/bgworker.h"

#include "shmem/shared.h"

/* For RegisterDynamicBackgroundWorker(). */
extern BackgroundWorker worker_describe(const Assignment *work, int slot_index);

PGDLLEXPORT void stride_worker_main(Datum slot_index);

#endif							/* STRIDE_RUNTIME_WORKER_H */
