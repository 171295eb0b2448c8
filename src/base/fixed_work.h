/*
 * fixed_work.h
 *		Timing the work of a chunk that a smaller chunk would do just the same.
 */
#ifndef STRIDE_BASE_FIXED_WORK_H
#define STRIDE_BASE_FIXED_WORK_H

extern void fixed_work_reset(void);
extern void fixed_work_begin(void);
extern void fixed_work_end(void);

/* May be called in a signal handler. */
extern bool fixed_work_is_running(void);

/* Of the work that has ended since the last reset. */
extern double fixed_work_ms(void);

#endif							/* STRIDE_BASE_FIXED_WORK_H */
