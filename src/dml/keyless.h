/*
 * keyless.h
 *		Deleting the listed rows of a table that has no key.
 */
#ifndef STRIDE_DML_KEYLESS_H
#define STRIDE_DML_KEYLESS_H

#include "rows/row_list.h"

/* With "lists_again", rows that have moved are listed anew.  Otherwise they count as other rows. */
extern Reader *keyless_rows_create(RowList *list, Oid table, bool lists_again);

/* The chunk in hand has an entry whose row was not found. */
extern void keyless_rows_note_miss(Reader *reader);

#endif							/* STRIDE_DML_KEYLESS_H */
