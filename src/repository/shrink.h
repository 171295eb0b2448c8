/*
 * shrink.h
 *		Giving back the space that an old snapshot made our tables take.
 */
#ifndef STRIDE_REPOSITORY_SHRINK_H
#define STRIDE_REPOSITORY_SHRINK_H

/* For a worker outside a transaction.  Does what it can at once, and leaves the rest to a later call. */
extern void shrink_busy_tables(void);

#endif							/* STRIDE_REPOSITORY_SHRINK_H */
