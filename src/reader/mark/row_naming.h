/*
 * row_naming.h
 *		What a census knows a row by, besides its key.
 */
#ifndef STRIDE_READER_MARK_ROW_NAMING_H
#define STRIDE_READER_MARK_ROW_NAMING_H

#include "reader/mark/rising_key.h"

/* A naming is a list of the names of columns: those of the primary key, but for the reader's key and any that hold a state. */
extern List *row_naming_of(const RisingKey *key);
extern bool row_namings_equal(List *a, List *b);

/* Says where the columns are, in a form that only this database knows.  NULL if one is gone. */
extern char *row_naming_locate(const RisingKey *key, List *naming);

#endif							/* STRIDE_READER_MARK_ROW_NAMING_H */
