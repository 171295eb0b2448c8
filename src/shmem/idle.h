/*
 * idle.h
 *		A worker's side of lending its slot while it has nothing to do.
 */
#ifndef STRIDE_SHMEM_IDLE_H
#define STRIDE_SHMEM_IDLE_H

/* From now on the launcher may lend the slot.  Calling it again changes nothing. */
extern void slot_begin_idle(void);

/* Returns false while the slot is lent.  The launcher sets the latch when it is back. */
extern bool slot_try_end_idle(void);

#endif							/* STRIDE_SHMEM_IDLE_H */
