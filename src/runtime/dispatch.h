/*
 * dispatch.h
 *		Starting workers for what waits.
 */
#ifndef STRIDE_RUNTIME_DISPATCH_H
#define STRIDE_RUNTIME_DISPATCH_H

#include "shmem/shared.h"

extern void dispatch_init(void);

/* These ignore what is queued already. */
extern void queue_sweep(Oid database, bool urgent);
extern void queue_inspection(Oid database);

/* With the lock held.  Is anything queued, or any slot in use? */
extern bool dispatch_has_work(void);

/* Starts what can be started.  Returns false if the postmaster had no slot for some of it. */
extern bool dispatch(void);

#endif							/* STRIDE_RUNTIME_DISPATCH_H */
