/*
 * on_commit.h
 *		Requests and signals that take effect if the caller's transaction commits.
 */
#ifndef STRIDE_SHMEM_ON_COMMIT_H
#define STRIDE_SHMEM_ON_COMMIT_H

#include "shmem/slots.h"

extern void on_commit_install(void);
extern void post_on_commit(const Request *request);
extern void signal_on_commit(const WorkerSignal *message);

#endif							/* STRIDE_SHMEM_ON_COMMIT_H */
