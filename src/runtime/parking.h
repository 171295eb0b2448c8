/*
 * parking.h
 *		Keeping idle jobs from using up the server's background workers.
 *
 * All of these are for the launcher, with the lock held.
 */
#ifndef STRIDE_RUNTIME_PARKING_H
#define STRIDE_RUNTIME_PARKING_H

#include "shmem/shared.h"

/* May one more worker process start?  The second has an idle job park if that would help. */
extern bool has_process_to_spare(void);
extern bool make_room_for_process(void);

/* Returns false if no job can park. */
extern bool ask_one_to_park(void);

/* The parked job that should get a worker again next, or NULL. */
extern WorkerSlot *next_parked_job(void);

#endif							/* STRIDE_RUNTIME_PARKING_H */
