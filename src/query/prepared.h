/*
 * prepared.h
 *		From a raw tree to SQL text that SPI has prepared, and running that.
 */
#ifndef STRIDE_QUERY_PREPARED_H
#define STRIDE_QUERY_PREPARED_H

#include "executor/spi.h"
#include "utils/plancache.h"

#include "query/bindings.h"

typedef struct PreparedSql
{
	const char *sql;			/* what runs */
	SPIPlanPtr	plan;			/* kept; NULL if no text stands for the tree */
	CachedPlanSource *source;	/* the plan's; without a plan, good for one use */
} PreparedSql;

/* The part of "text" that the statement was parsed from; NULL if we built it. */
extern char *written_text(const RawStmt *raw, const char *text);

/* Errors point into "text".  Needs a snapshot, and leaves much in the current memory context. */
extern PreparedSql prepare_tree(const RawStmt *raw, const char *text, Bindings *bindings, int cursor_options);

/* Takes its own snapshot.  Returns the number of rows processed. */
extern uint64 prepared_execute(const PreparedSql *prepared, ParamListInfo params, DestReceiver *dest,
							   bool top_level);

#endif							/* STRIDE_QUERY_PREPARED_H */
