/*
 * mailbox.h
 *		Starting the launcher, waking it, and posting requests to it.
 */
#ifndef STRIDE_SHMEM_MAILBOX_H
#define STRIDE_SHMEM_MAILBOX_H

#include "shmem/shared.h"

/* For a preloaded library: has the launcher start with the server. */
extern void launcher_start_with_server(void);
extern bool launcher_starts_with_server(void);

/* Starts it if need be.  Returns false if the server has no background worker to spare. */
extern bool launcher_start(void);
extern void launcher_wake(void);

/* Returns false if the mailbox is full. */
extern bool launcher_try_post(const Request *request);

/* If the mailbox is full, has the launcher look at every database instead. */
extern void launcher_post(const Request *request);

#endif							/* STRIDE_SHMEM_MAILBOX_H */
