/*
 * statement.h
 *		The statement of a dml step, and the tables that its rows may come from.
 */
#ifndef STRIDE_DML_STATEMENT_H
#define STRIDE_DML_STATEMENT_H

#include "effects/table_use.h"
#include "query/statement.h"

typedef struct DmlStatement
{
	const char *text;
	RawStmt    *raw;
	Bindings   *params;
	Query	   *query;			/* analyzed; a view is still a relation */
	Query	   *rewritten;
	List	   *uses;			/* TableUses of "rewritten" */
} DmlStatement;

/* A query, and the entry of its range table through which the rows come. */
typedef struct Level
{
	Query	   *query;
	int			entry;
} Level;

/* A relation that the statement might be split by. */
typedef struct Source
{
	List	   *levels;			/* from the statement down to the relation */
	RangeTblEntry *entry;

	/* These point into the raw statement. */
	RangeVar   *name;
	Node	  **place;			/* in a FROM list; NULL for a target */
	Node	  **where;			/* NULL if no WHERE clause can name it */
} Source;

extern DmlStatement *dml_statement_analyze(const char *text, Bindings *params);

/*
 * An obstacle is what keeps a statement from running in some way, as words that
 * go on from "a statement".  Functions that look for one return NULL for none.
 */
pg_noreturn extern void refuse_statement(const char *obstacle, const char *hint);

/* In the order in which to try them.  "over" may be NULL. */
extern List *find_sources(const DmlStatement *statement, const char *over);

/* The table that it updates or deletes from; NULL for INSERT and MERGE, or if a WITH query writes too. */
extern Source *target_as_source(const DmlStatement *statement);

static inline bool
source_is_target(const Source *source)
{
	return source->place == NULL;
}

static inline bool
source_is_deleted_from(const Source *source)
{
	return source_is_target(source) && ((Level *) llast(source->levels))->query->commandType == CMD_DELETE;
}

/* A raw query over the source alone.  "condition" may be NULL. */
extern SelectStmt *select_from_source(const Source *source, List *targets, Node *condition);

/* SELECT * FROM the source, with views expanded. */
extern Query *source_query(const Source *source);
extern bool source_is_remote(const Source *source);
extern char *source_column_name(const Source *source, AttrNumber column);

/* A reference that means this column wherever the statement can name the source. */
extern Node *source_column(const Source *source, const char *name);

/* The raw conditions that mean the same, and have the same value, with the source alone. */
extern List *own_conditions(const DmlStatement *statement, const Source *source);

/* The same condition, in a form that no index can serve. */
extern Node *hide_from_planner(Node *condition);

/*
 * A copy of the raw statement that sees only the source's rows that meet a
 * condition.  Those of its own conditions that are in "hidden" are hidden as above.
 */
extern Node *statement_with_condition(const DmlStatement *statement, const Source *source, Node *condition,
									  List *hidden);

/* Makes it return the rows that it writes, unless it is a MERGE. */
extern void add_returning(Node *raw, List *targets);
extern List *returning_all(const DmlStatement *statement);

#endif							/* STRIDE_DML_STATEMENT_H */
