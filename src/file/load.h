/*
 * load.h
 *		The step that loads files into a table, made from the arguments of one call.
 */
#ifndef STRIDE_FILE_LOAD_H
#define STRIDE_FILE_LOAD_H

#include "utils/jsonb.h"

extern Jsonb *load_step(Jsonb *arguments);

#endif							/* STRIDE_FILE_LOAD_H */
