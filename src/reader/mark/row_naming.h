/*
 * row_naming.h
 *		What a census knows a row by, besides its key.
 */
#ifndef STRIDE_READER_MARK_ROW_NAMING_H
#define STRIDE_READER_MARK_ROW_NAMING_H

#include "reader/mark/rising_key.h"

/* The names of the other columns of the primary key. */
typedef struct RowNaming
{
	List	   *columns;
	List	   *partition_columns;	/* those that a move to another partition changes, which are not among the first */
} RowNaming;

extern RowNaming row_naming_of(const RisingKey *key);

/* Can several rows of the table have one key, with no primary key to tell them apart? */
extern bool row_naming_is_ambiguous(const RisingKey *key);

extern Jsonb *row_naming_store(RowNaming naming);
extern RowNaming row_naming_load(Jsonb *stored);

/* Says where the columns are, in a form that only this database knows.  NULL if one is gone. */
extern char *row_naming_locate(const RisingKey *key, RowNaming naming);

#endif							/* STRIDE_READER_MARK_ROW_NAMING_H */
