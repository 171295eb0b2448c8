/*
 * ddl.h
 *		Reacting to commands that change what jobs stand on.
 */
#ifndef STRIDE_DDL_H
#define STRIDE_DDL_H

extern void ddl_hooks_install(void);

#endif							/* STRIDE_DDL_H */
