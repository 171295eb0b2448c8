/*
 * ddl.h
 *		Reacting to commands that change what jobs stand on.
 */
#ifndef STRIDE_RUNTIME_DDL_H
#define STRIDE_RUNTIME_DDL_H

extern void ddl_hooks_install(void);

#endif							/* STRIDE_RUNTIME_DDL_H */
