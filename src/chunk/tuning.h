/*
 * tuning.h
 *		A step's pacing, as stride.tune() has changed it.
 */
#ifndef STRIDE_CHUNK_TUNING_H
#define STRIDE_CHUNK_TUNING_H

#include "step/run.h"

typedef struct Tuning
{
	Pacing		pacing;
	int64		pause_execution_id; /* the one that was given pause_while */
	uint32		signals_seen;
} Tuning;

/* Outside a transaction. */
extern void tuning_load(Tuning *tuning, StepRun *step);
extern bool tuning_is_outdated(const Tuning *tuning);

#endif							/* STRIDE_CHUNK_TUNING_H */
