/*
 * lending.h
 *		Keeping to stride.max_workers, with the slots of idle workers lent to others.
 *
 * All of these are for the launcher, with the lock held.
 */
#ifndef STRIDE_RUNTIME_LENDING_H
#define STRIDE_RUNTIME_LENDING_H

#include "shmem/shared.h"

/* These return whether there is a slot for one more worker. */
extern bool make_room_for_launch(void);
extern bool make_room_for_helper(const WorkerSlot *leader);

/* Is it idle, and no longer owed time for having waited? */
extern bool has_had_its_turn(const WorkerSlot *slot, TimestampTz now);

/* To the workers that have work again.  Returns false if one is left waiting. */
extern bool return_lent_slots(void);

/* Asks a helper to leave, so that there will be room.  It is replaced when there is more. */
extern void recall_helper(void);
extern bool has_recalled_helper(const Team *team);

#endif							/* STRIDE_RUNTIME_LENDING_H */
