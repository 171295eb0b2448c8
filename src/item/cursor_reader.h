/*
 * cursor_reader.h
 *		Reads the result of any query, run once.
 */
#ifndef STRIDE_CURSOR_READER_H
#define STRIDE_CURSOR_READER_H

#include "item/reader.h"

extern const ReaderMethods cursor_reader_methods;

#endif							/* STRIDE_CURSOR_READER_H */
