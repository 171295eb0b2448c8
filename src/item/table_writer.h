/*
 * table_writer.h
 *		Inserts items into a table, by column name.
 */
#ifndef STRIDE_TABLE_WRITER_H
#define STRIDE_TABLE_WRITER_H

#include "item/writer.h"

extern const WriterMethods table_writer_methods;

#endif							/* STRIDE_TABLE_WRITER_H */
