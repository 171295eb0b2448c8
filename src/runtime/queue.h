/*
 * queue.h
 *		The launches that wait for a worker, and whose turn it is.
 */
#ifndef STRIDE_RUNTIME_QUEUE_H
#define STRIDE_RUNTIME_QUEUE_H

#include "shmem/shared.h"

extern void queue_init(void);
extern bool queue_is_empty(void);

/* A launch that is queued already keeps its place. */
extern void queue_launch(const Request *request);
extern void withdraw_launch(const Request *request);

/* With the lock held.  NULL if none may start. */
extern const Request *next_launch(void);

/* Withdraws it, and sends its role to the back of the round. */
extern void launch_was_started(const Request *request);

#endif							/* STRIDE_RUNTIME_QUEUE_H */
