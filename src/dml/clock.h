/*
 * clock.h
 *		Running SQL as if its transaction had begun at another time.
 */
#ifndef STRIDE_DML_CLOCK_H
#define STRIDE_DML_CLOCK_H

#include "datatype/timestamp.h"

#include "base/errors.h"

extern void run_as_of(TimestampTz instant, Action action, void *arg);

#endif							/* STRIDE_DML_CLOCK_H */
