/*
 * plan.h
 *		The ways to run a statement chunk by chunk.
 */
#ifndef STRIDE_DML_PLAN_H
#define STRIDE_DML_PLAN_H

#include "dml/statement.h"
#include "reader/reader.h"
#include "writer/writer.h"

/* A statement, and how it is to be divided. */
typedef struct DmlPlan
{
	const DmlStatement *statement;
	const ItemEnvironment *environment;
	const Source *source;		/* NULL for a stored result */
	List	   *key;			/* KeyParts; for a list, NIL unless it is to be in that order */
	bool		skips_items;
} DmlPlan;

/* What the chunk loop runs. */
typedef struct DmlParts
{
	Reader	   *reader;
	Writer	   *writer;
} DmlParts;

/* The way of each kind of list, in its bounds. */
#define LISTED_ROWS		"dml rows"
#define DECIDED_ROWS	"dml values"
#define ALL_DECIDED_ROWS "dml all values"
#define SOURCE_ROWS		"dml source"

/* ranges.c: the statement runs with a condition for each range of the key. */
extern DmlParts ranges_open(const DmlPlan *plan);

/* Do the conditions on the source find its rows much more cheaply than a walk along the key? */
extern bool ranges_are_wasteful(const DmlPlan *plan);

/* Does the planner expect over half of the source's rows to meet those conditions? */
extern bool most_rows_qualify(const DmlPlan *plan);

/* listed.c: the source's rows are listed, and the statement runs on those of a chunk. */
extern DmlParts listed_open(const DmlPlan *plan);

/* The same, but the list also has what the statement takes from other rows. */
extern DmlParts decided_open(const DmlPlan *plan, bool decides_all);

/* Would each chunk of listed rows compute anew what the whole statement computes once? */
extern bool lookups_are_wasteful(const DmlPlan *plan);

/* result.c: the rows to insert or merge are stored.  The parts are NULL if that cannot be. */
extern DmlParts result_open(const DmlPlan *plan);

#endif							/* STRIDE_DML_PLAN_H */
