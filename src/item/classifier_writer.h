/*
 * classifier_writer.h
 *		Gives each item to one of several writers.
 */
#ifndef STRIDE_CLASSIFIER_WRITER_H
#define STRIDE_CLASSIFIER_WRITER_H

#include "item/writer.h"

extern const WriterMethods classifier_writer_methods;

#endif							/* STRIDE_CLASSIFIER_WRITER_H */
