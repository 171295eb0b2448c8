/*
 * shape.h
 *		What the queries between a statement and its source do across rows.
 */
#ifndef STRIDE_DML_SHAPE_H
#define STRIDE_DML_SHAPE_H

#include "dml/statement.h"

/* Rows that agree in "columns" belong together, so a key may have no others. */
typedef struct Grouping
{
	const char *obstacle;		/* to any other key; NULL if two such rows are an error anyway */
	Bitmapset  *columns;
	bool		chooses_key;	/* they replace a default key that has others */
} Grouping;

typedef struct KeyPart
{
	AttrNumber	column;
	SortByDir	direction;
	SortByNulls nulls;
} KeyPart;

/* What no key can split. */
extern const char *shape_obstacle(const Source *source);
extern List *find_groupings(const Source *source);

/* The Grouping that the write itself calls for, over the columns of what it inserts or merges; or NULL. */
extern Grouping *grouping_of_write(const DmlStatement *statement, int source_entry);

extern bool numbers_rows(const DmlStatement *statement);

/* Has it an ORDER BY that a sequence, a function, a trigger or ON CONFLICT could notice? */
extern bool needs_row_order(const DmlStatement *statement, const Query *query);
extern const char *order_obstacle(const DmlStatement *statement, const Source *source, List *key, int workers);

#endif							/* STRIDE_DML_SHAPE_H */
