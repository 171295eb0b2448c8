/*
 * command.h
 *		The step that runs an operating-system program.
 */
#ifndef STRIDE_COMMAND_H
#define STRIDE_COMMAND_H

#include "step/run.h"

extern const StepType command_step_type;

#endif							/* STRIDE_COMMAND_H */
