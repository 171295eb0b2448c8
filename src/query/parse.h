/*
 * parse.h
 *		From the text of a job's options to raw parse trees.
 */
#ifndef STRIDE_QUERY_PARSE_H
#define STRIDE_QUERY_PARSE_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* "what" names the text in messages, as in "reader". */
extern List *parse_statements(const char *text);
extern RawStmt *parse_statement(const char *text, const char *what);
extern SelectStmt *parse_query(const char *text, const char *what);
extern SelectStmt *parse_query_or_expression(const char *text, const char *what);
extern List *parse_sort_list(const char *text, const char *what);
extern RangeVar *parse_table_name(const char *text);
extern TupleDesc parse_column_definitions(const char *text);

/* For an expression that moves into a statement parsed from other text, where its locations would be wrong. */
extern void tree_forget_locations(Node *expression);

/* Does the text begin with DO or CALL? */
extern bool is_utility_text(const char *text);

#endif							/* STRIDE_QUERY_PARSE_H */
