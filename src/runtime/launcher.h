/*
 * launcher.h
 *		The process that starts all the others.
 */
#ifndef STRIDE_RUNTIME_LAUNCHER_H
#define STRIDE_RUNTIME_LAUNCHER_H

extern void launcher_register(void);

PGDLLEXPORT void stride_launcher_main(Datum arg);

#endif							/* STRIDE_RUNTIME_LAUNCHER_H */
