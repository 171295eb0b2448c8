/*
 * procedure_reader.h
 *		Reads the cursor that a function or a procedure hands back.
 */
#ifndef STRIDE_PROCEDURE_READER_H
#define STRIDE_PROCEDURE_READER_H

#include "item/reader.h"

extern const ReaderMethods procedure_reader_methods;

#endif							/* STRIDE_PROCEDURE_READER_H */
