/*
 * pipeline.h
 *		A step's reader, processor and writer, opened together.
 */
#ifndef STRIDE_CHUNK_PIPELINE_H
#define STRIDE_CHUNK_PIPELINE_H

#include "chunk/processor.h"
#include "definition/definition.h"
#include "effects/isolation.h"
#include "effects/table_watch.h"
#include "repository/partitions.h"
#include "writer/writer.h"

typedef struct Pipeline
{
	const StepDefinition *step;
	const ItemEnvironment *environment;
	Reader	   *reader;
	Processor  *processor;		/* may be NULL */
	Writer	   *writer;
	struct Completion *completion;	/* NULL if only size ends a chunk */

	/* One of these is set: the reader as it was opened, or the statement. */
	Reader	   *opened_reader;
	struct DmlStep *dml;

	/* It must be opened again if the tables of these Queries are altered. */
	List	   *followed;
	TableWatch *tables;
	bool		is_outdated;
	bool		has_other_tables;	/* is why, rather than something that its chunks have shown */

	/* What it has concluded from so many uses in the footprint. */
	int			reviewed_uses;
	int			reviewed_conflicts;
	ChunkIsolation isolation;

	/* The current chunk goes without the locks that it might need, under repeatable read. */
	bool		forgoes_locks;
	int			locking_chunks; /* still to come before one does so again */
	int			locking_spell;
} Pipeline;

/*
 * Needs a transaction and a snapshot.  Returns NULL if it is only checking, and
 * cannot know the reader's columns.
 */
extern Pipeline *pipeline_open(const StepDefinition *step, bool splits_statement, ItemEnvironment *environment);

/* Has the footprint grown since the pipeline was opened or reviewed? */
static inline bool
pipeline_has_news(const Pipeline *pipeline)
{
	return list_length(pipeline->environment->footprint->uses) != pipeline->reviewed_uses;
}

/* Chooses the isolation anew, and finds out whether the pipeline is outdated. */
extern void pipeline_review(Pipeline *pipeline);

/* Might the chunk not have had this error, had it taken its locks? */
static inline bool
pipeline_missed_locks(const Pipeline *pipeline, const ErrorData *error)
{
	return pipeline->forgoes_locks && !error_is_interruption(error->sqlerrcode) &&
		(error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE || pipeline_has_news(pipeline));
}

/* May its rows be cut into parts? */
extern bool pipeline_can_divide(const Pipeline *pipeline);

/* The keys of the rows that a version of its reader's or statement's SQL selects; NULL if they cannot be named. */
extern SelectStmt *pipeline_select_row_names(const Pipeline *pipeline, const char *sql);
extern Bindings *pipeline_params(const Pipeline *pipeline);

/* Fills a chunk, and returns how many of its items belong to it.  See completion_read() for the flag. */
extern int	pipeline_read(Pipeline *pipeline, Chunk *chunk, bool size_is_binding);

/* Can an item be rejected on its way, with no trace of it to undo? */
extern bool pipeline_rejects_cleanly(const Pipeline *pipeline);

/*
 * Processes and writes items, and adds to the counts what became of those not
 * rejected.  "phase" is kept current, for whoever catches an error.
 */
extern void pipeline_run(Pipeline *pipeline, ItemList *read, Phase *phase, Counters *counts);

#endif							/* STRIDE_CHUNK_PIPELINE_H */
