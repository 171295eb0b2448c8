/*
 * statement.h
 *		One statement of a job's SQL, run over SPI with its plan kept.
 */
#ifndef STRIDE_QUERY_STATEMENT_H
#define STRIDE_QUERY_STATEMENT_H

#include "executor/execdesc.h"

#include "query/bindings.h"
#include "query/prepared.h"
#include "query/receiver.h"

typedef enum StatementFlag
{
	/* Plan to return rows in order without sorting, if that is possible. */
	STATEMENT_AVOID_SORT = 1 << 0,

	/* Runs once and to its end, so a parallel plan may pay. */
	STATEMENT_PARALLEL_OK = 1 << 1,

	/* May commit, or refuse to run in a transaction block. */
	STATEMENT_TOP_LEVEL = 1 << 2,

	/* Goes through a range of keys, which no later run comes back to. */
	STATEMENT_WALKS = 1 << 3,

	/* Runs for each chunk, so it should look rows up in a joined table rather than read all of it. */
	STATEMENT_LOOKS_UP = 1 << 4,

	/* One plan suits all values of its parameters; or none does. */
	STATEMENT_PLANS_ONCE = 1 << 5,
	STATEMENT_PLANS_EACH_RUN = 1 << 6,

	/* The caller must learn whether its WITH queries or rules changed any row: see script.c. */
	STATEMENT_COUNTS_SIDE_WRITES = 1 << 7
} StatementFlag;

/* Lives, with its plan, as long as the memory context it was created in. */
typedef struct Statement
{
	RawStmt    *raw;
	const char *text;			/* what the locations in "raw" refer to */
	Bindings   *bindings;
	int			flags;
	int			expected_items; /* what the planner is told of its items; 0 for the default */
	TupleDesc	columns;		/* of the result, as first analyzed */
	uint64		runs;
	uint64		rows;			/* processed by all of them */
	bool		is_local;		/* known not to write remotely */
	MemoryContextCallback cleanup;

	/* These are made on first use, and again when something that they depend on has changed. */
	MemoryContext context;
	PreparedSql prepared;
	List	   *tables;			/* RangeTblEntries, to lock */
	const char *planned_without;	/* a setting to turn off, or NULL */
	bool		partitions_are_plain;	/* all of its target's were found fit for a bulk insert */
} Statement;

/* "tree" is a raw statement, with or without its RawStmt.  It is analyzed on first use. */
extern Statement *statement_create(Node *tree, const char *text, Bindings *bindings, int flags);

/* These analyze it if need be, and return copies. */
extern TupleDesc statement_columns(Statement *statement);
extern List *statement_queries(Statement *statement);
extern PlannedStmt *statement_plan(Statement *statement);

/*
 * Returns the number of rows processed.  Each run sees the effects of those
 * before it.  The callback may be NULL.  It gets rows of statement_columns(),
 * whatever has become of the tables; if that cannot be, the run fails.
 */
extern uint64 statement_run(Statement *statement, RowCallback callback, void *arg);

/* For an executor hook: the statement being run, or NULL if the query is that of a function or trigger. */
extern Statement *statement_of(const QueryDesc *query);

/* Is one being planned or run? */
extern bool statement_is_active(void);

/* The expected_items of that statement, or 0. */
extern int	active_expected_items(void);

/* Runs a query and returns a copy of the first value of its first row. */
extern Datum statement_value(Statement *statement, bool *isnull);

/* "type" may be InvalidOid for any. */
extern void check_single_column(TupleDesc columns, const char *what, Oid type);

#endif							/* STRIDE_QUERY_STATEMENT_H */
