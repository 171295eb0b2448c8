/*
 * written_rows.h
 *		Which rows of a table the writers overwrite for an item.
 */
#ifndef STRIDE_READER_WRITTEN_ROWS_H
#define STRIDE_READER_WRITTEN_ROWS_H

#include "reader/reader.h"
#include "rows/row_identity.h"

typedef enum WrittenRowsKind
{
	WRITTEN_BY_KEYS,			/* each write finds its rows by columns of the reader's */
	WRITTEN_UNSEEN,				/* a function does the write, or the statement does not show how it finds them */
	WRITTEN_BY_COMPUTED_KEY		/* the processor or the statement computes, or looks up, which rows it is for */
} WrittenRowsKind;

typedef struct WrittenRows
{
	WrittenRowsKind kind;
	List	   *keys;			/* ShownKeys; NIL if the step overwrites nothing there */
} WrittenRows;

extern WrittenRows written_rows_of(const ItemEnvironment *environment, Oid table);

/* For one write that analysis has shown.  NULL unless it finds the table's rows by columns of the reader's. */
extern ShownKey *written_key_of(const ItemEnvironment *environment, const TableUse *write, Oid table);

/* Do values for the table's columns of these numbers leave at most one of its rows? */
extern bool picks_one_row(Oid table, List *columns);

#endif							/* STRIDE_READER_WRITTEN_ROWS_H */
