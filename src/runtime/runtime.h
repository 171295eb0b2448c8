/*
 * runtime.h
 *		Where a session, or a process that the launcher has started, begins its work.
 */
#ifndef STRIDE_RUNTIME_RUNTIME_H
#define STRIDE_RUNTIME_RUNTIME_H

/*
 * Attaches the shared state and starts the launcher.  After a restart of the
 * server, also waits until this database's interrupted jobs have been found.
 */
extern void runtime_join(void);

/* For a sweeper.  An inspection only ends the workers whose extension or role has been dropped. */
extern void sweep_database(void);
extern void inspect_database(void);

#endif							/* STRIDE_RUNTIME_RUNTIME_H */
