/*
 * join.h
 *		What a session does before it uses jobs or shows them.
 */
#ifndef STRIDE_RUNTIME_JOIN_H
#define STRIDE_RUNTIME_JOIN_H

/*
 * Attaches the shared state and starts the launcher.  After a restart of the
 * server, also waits until this database's interrupted jobs have been found.
 */
extern void runtime_join(void);

#endif							/* STRIDE_RUNTIME_JOIN_H */
