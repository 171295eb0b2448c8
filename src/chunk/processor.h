/*
 * processor.h
 *		A query over one "item", run for a whole list of items at once.
 */
#ifndef STRIDE_CHUNK_PROCESSOR_H
#define STRIDE_CHUNK_PROCESSOR_H

#include "chunk/buffer.h"

typedef struct Processor
{
	Statement  *statement;
	TupleDesc	desc;			/* of what it makes; blessed */
	bool		has_effects;	/* it calls code that may write */
} Processor;

extern Processor *processor_create(SelectStmt *query, const char *text, Bindings *params,
								   TupleDesc items);

/* The same, but a bare list of expressions may use windows over the items. */
extern Processor *processor_create_for_values(SelectStmt *query, const char *text, Bindings *params,
											  TupleDesc items);

/* What it makes of an item has that item's ordinal, and keeps its place in the order. */
extern ItemList processor_run(Processor *processor, ItemList *items);

#endif							/* STRIDE_CHUNK_PROCESSOR_H */
