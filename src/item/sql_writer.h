/*
 * sql_writer.h
 *		Runs the user's statements over the relation "items".
 */
#ifndef STRIDE_SQL_WRITER_H
#define STRIDE_SQL_WRITER_H

#include "item/writer.h"

extern const WriterMethods sql_writer_methods;

#endif							/* STRIDE_SQL_WRITER_H */
