/*
 * composite_writer.h
 *		Gives every item to several writers, in order.
 */
#ifndef STRIDE_COMPOSITE_WRITER_H
#define STRIDE_COMPOSITE_WRITER_H

#include "item/writer.h"

extern const WriterMethods composite_writer_methods;

#endif							/* STRIDE_COMPOSITE_WRITER_H */
