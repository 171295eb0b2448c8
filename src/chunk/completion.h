/*
 * completion.h
 *		Ending a chunk by its items: group_by and complete_when.
 */
#ifndef STRIDE_CHUNK_COMPLETION_H
#define STRIDE_CHUNK_COMPLETION_H

#include "definition/definition.h"
#include "reader/reader.h"

typedef struct Completion Completion;

/* NULL if the step has neither option. */
extern Completion *completion_open(const StepDefinition *step, Bindings *params, TupleDesc items);
extern bool completion_has_groups(const Completion *completion);

/*
 * Reads a chunk, and returns how many of its items belong to it.  If the size
 * asked for is not binding, only a predicate or memory ends the chunk.
 */
extern int	completion_read(Completion *completion, Reader *reader, Chunk *chunk, bool size_is_binding);

#endif							/* STRIDE_CHUNK_COMPLETION_H */
