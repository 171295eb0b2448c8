/*
 * kinds.h
 *		The kinds of reader.
 */
#ifndef STRIDE_READER_KINDS_H
#define STRIDE_READER_KINDS_H

#include "reader/reader.h"

extern const ReaderMethods paging_reader_methods;
extern const ReaderMethods cursor_reader_methods;
extern const ReaderMethods function_reader_methods;
extern const ReaderMethods procedure_reader_methods;

extern Reader *reader_open(Jsonb *definition, const ItemEnvironment *environment);

/* Is it a function or procedure reader, whose SQL may be a bare call or name? */
extern bool reader_calls_routine(Jsonb *definition);

#endif							/* STRIDE_READER_KINDS_H */
