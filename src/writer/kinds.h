/*
 * kinds.h
 *		The kinds of writer that write to the database.
 */
#ifndef STRIDE_WRITER_KINDS_H
#define STRIDE_WRITER_KINDS_H

#include "writer/writer.h"

extern const WriterMethods classifier_writer_methods;
extern const WriterMethods composite_writer_methods;
extern const WriterMethods sql_writer_methods;
extern const WriterMethods table_writer_methods;

#endif							/* STRIDE_WRITER_KINDS_H */
