/*
 * kinds.h
 *		The kinds of reader that read a query or a routine.
 */
#ifndef STRIDE_READER_KINDS_H
#define STRIDE_READER_KINDS_H

#include "reader/reader.h"

extern const ReaderMethods cursor_reader_methods;
extern const ReaderMethods function_reader_methods;
extern const ReaderMethods procedure_reader_methods;

#endif							/* STRIDE_READER_KINDS_H */
