/*
 * processor.h
 *		A query over one "item", run for a whole list of items at once.
 */
#ifndef STRIDE_CHUNK_PROCESSOR_H
#define STRIDE_CHUNK_PROCESSOR_H

#include "chunk/buffer.h"

/* The name by which its query knows the item. */
#define PROCESSOR_ITEM "item"

typedef struct Processor
{
	Statement  *statement;
	TupleDesc	desc;			/* of what it makes; blessed */
	bool		has_effects;	/* it calls code that may write */

	/* The same query with a hash join, planned for a large chunk; or NULL. */
	Statement  *hashing;
	double		hashing_us;		/* what it took for a chunk; 0 until it has run */
	double		lookup_us;		/* what the usual plan took for an item; 0 until a chunk was large enough */
} Processor;

extern Processor *processor_create(SelectStmt *query, const char *text, Bindings *params,
								   TupleDesc items);

/* The same, but a bare list of expressions may use windows over the items. */
extern Processor *processor_create_for_values(SelectStmt *query, const char *text, Bindings *params,
											  TupleDesc items);

/* What it makes of an item has that item's ordinal, and keeps its place in the order. */
extern ItemList processor_run(Processor *processor, ItemList *items);

/* Would it be faster, since it could hash a table once for more items? */
extern bool processor_wants_larger_chunks(const Processor *processor);

#endif							/* STRIDE_CHUNK_PROCESSOR_H */
