/*
 * script.h
 *		A job's SQL that may hold several statements.
 */
#ifndef STRIDE_QUERY_SCRIPT_H
#define STRIDE_QUERY_SCRIPT_H

#include "query/items.h"

typedef struct Script
{
	const char *text;
	List	   *trees;			/* RawStmts */
	Statement **statements;		/* each made when first wanted */
	Bindings   *bindings;
	TupleDesc	items;			/* NULL if there is no relation "items" */
	int			flags;
	MemoryContext context;
} Script;

typedef struct ScriptResult
{
	uint64		rows_changed;
	bool		has_more;		/* the last statement changed a row or returned true;
								 * needs STATEMENT_COUNTS_SIDE_WRITES */
	Oid			answer_type;	/* of its first column, if it returned a row */
} ScriptResult;

/* Only parses, since a statement may use what an earlier one creates. */
extern Script *script_create(const char *text, Bindings *bindings, TupleDesc items, int flags);
extern Statement *script_statement(Script *script, int index);

extern void script_run_statement(Script *script, int index, ItemList *items, ScriptResult *result);
extern ScriptResult script_run(Script *script, ItemList *items);

/* A query or an expression that gives one value; "type" may be InvalidOid for any. */
extern Statement *value_query_create(const char *text, const char *what, Bindings *bindings, Oid type);

#endif							/* STRIDE_QUERY_SCRIPT_H */
