/*
 * function_reader.h
 *		Reads from the user's own function, which keeps its place in a checkpoint.
 */
#ifndef STRIDE_FUNCTION_READER_H
#define STRIDE_FUNCTION_READER_H

#include "item/reader.h"

extern const ReaderMethods function_reader_methods;

#endif							/* STRIDE_FUNCTION_READER_H */
