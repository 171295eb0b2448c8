/*
 * key.h
 *		Choosing the key by which a source is divided.
 */
#ifndef STRIDE_DML_KEY_H
#define STRIDE_DML_KEY_H

#include "dml/shape.h"

/* Or failing that, a unique index that could be one.  NIL if there is none. */
extern List *primary_key_of(const Source *source);

extern bool source_has_key(const Source *source, const char *text);

/* Sets "key" to a list of KeyParts, or NIL.  "text" is the user's key, or NULL.  Returns an obstacle. */
extern const char *choose_key(const Source *source, const char *text, List **key);

/* SortBy nodes; unless "qualified", of the columns' bare names. */
extern List *key_sort_list(const Source *source, List *key, bool qualified);

/* The pages that a search by this column must scan for want of an index; -1 if it has its indexes. */
extern double unindexed_pages(const Source *source, AttrNumber column);

/* Has it only columns of the primary key, which a row keeps? */
extern bool key_is_primary(const Source *source, List *key);

/* Does one of these TableUses assign a column that the key is computed from? */
extern bool key_is_assigned(const Source *source, List *key, List *writes);

#endif							/* STRIDE_DML_KEY_H */
