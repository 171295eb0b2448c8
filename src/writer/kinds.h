/*
 * kinds.h
 *		The kinds of writer, and what can be done with a writer's definition.
 */
#ifndef STRIDE_WRITER_KINDS_H
#define STRIDE_WRITER_KINDS_H

#include "writer/writer.h"

extern const WriterMethods classifier_writer_methods;
extern const WriterMethods composite_writer_methods;
extern const WriterMethods sql_writer_methods;
extern const WriterMethods table_writer_methods;

extern Writer *writer_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items);

/* The "path" arguments of a writer and its parts, unopened.  A dml step's NULL writer has none. */
extern List *writer_paths(Jsonb *definition);

/* Calls abandon() of each part.  "position" is from writer_checkpoint(). */
extern void writer_abandon(Jsonb *definition, const ItemEnvironment *environment, Jsonb *position);

#endif							/* STRIDE_WRITER_KINDS_H */
