/*
 * sweep.h
 *		Finding a database's executions that have no worker.
 */
#ifndef STRIDE_RUNTIME_SWEEP_H
#define STRIDE_RUNTIME_SWEEP_H

extern void sweep_database(void);

/* Only ends the workers whose extension or role has been dropped. */
extern void inspect_database(void);

#endif							/* STRIDE_RUNTIME_SWEEP_H */
