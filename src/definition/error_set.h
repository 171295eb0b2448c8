/*
 * error_set.h
 *		Sets of error conditions, as in the options "skip" and "retry".
 */
#ifndef STRIDE_DEFINITION_ERROR_SET_H
#define STRIDE_DEFINITION_ERROR_SET_H

#include "nodes/pg_list.h"

/* A set is a List of rules; NIL is empty.  "names" may have only exclusions. */
extern List *error_set_parse(List *names);
extern List *error_set_add(List *set, int sqlerrcode);
extern bool error_set_includes_any(List *set);
extern bool error_set_contains(List *set, int sqlerrcode);

#endif							/* STRIDE_DEFINITION_ERROR_SET_H */
