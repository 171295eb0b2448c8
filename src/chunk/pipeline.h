/*
 * pipeline.h
 *		A step's reader, processor and writer, opened together.
 */
#ifndef STRIDE_CHUNK_PIPELINE_H
#define STRIDE_CHUNK_PIPELINE_H

#include "chunk/processor.h"
#include "definition/definition.h"
#include "repository/partitions.h"
#include "writer/writer.h"

typedef struct Pipeline
{
	Reader	   *reader;
	Processor  *processor;		/* may be NULL */
	Writer	   *writer;
	struct Completion *completion;	/* NULL if only size ends a chunk */
	WriteSet	writes;

	/* Chunks forgo the reader's locks, until one meets a concurrent change. */
	bool		is_optimistic;

	/*
	 * Items are only keys, and the writer runs a statement on their rows: the
	 * rows it changes count as written, and equal keys cannot be parted.
	 */
	bool		items_are_keys;
} Pipeline;

/*
 * For any step that runs in chunks.  Needs a transaction and a snapshot.
 * Returns NULL if it is only checking, and cannot know the reader's columns.
 */
extern Pipeline *pipeline_open(const StepDefinition *step, const ItemEnvironment *environment);

/* As ReaderMethods.guard. */
extern bool pipeline_guard_reader(Pipeline *pipeline);

static inline bool
pipeline_is_disproved(const Pipeline *pipeline, const ErrorData *error)
{
	return pipeline->is_optimistic && error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

/* Can an item be rejected on its way, with no trace of it to undo? */
extern bool pipeline_rejects_cleanly(const Pipeline *pipeline);

/*
 * Processes and writes items, and adds to the counts what became of those not
 * rejected.  "phase" is kept current, for whoever catches an error.
 */
extern void pipeline_run(Pipeline *pipeline, ItemList *items, Phase *phase, Counters *counts);

#endif							/* STRIDE_CHUNK_PIPELINE_H */
