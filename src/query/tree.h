/*
 * tree.h
 *		Searching parse trees, and building raw ones around a job's SQL.
 *
 * Statements are combined as trees, never as text, so that a comment, a
 * semicolon or an OR in the user's SQL cannot change what surrounds it.
 */
#ifndef STRIDE_QUERY_TREE_H
#define STRIDE_QUERY_TREE_H

#include "nodes/makefuncs.h"
#include "nodes/parsenodes.h"

#include "compat.h"
#include "query/parse.h"

typedef Node *NodePtr;

/* The clauses of a raw query or DML statement, wherever its kind keeps them. */
typedef struct StatementParts
{
	WithClause **with;
	RangeVar   *target;			/* NULL for a query */
	List	   *from_entries;	/* as tree_from_entries() gives them */
	Node	  **where;			/* NULL for INSERT and MERGE */
} StatementParts;

extern bool is_dml_or_query(const Node *statement);
extern List *tree_find(Node *statement, NodeTag tag);
extern List *expression_find(Node *raw_expression, NodeTag tag);
extern List *query_find(Node *query_or_expression, NodeTag tag);
extern void query_forget_aliases(Query *query);
extern List *conjuncts_of(Node *condition);
extern bool tree_names_relation(Node *statement, const char *name);
extern List *tree_from_entries(List *from_clause);
extern StatementParts statement_parts(Node *statement);
extern bool relation_has_rules(const RangeVar *name);

/* A NULL qualifier leaves the name bare; a NULL name is "*". */
extern Node *make_column(const char *qualifier, const char *name);
extern bool is_star(const Node *node);

/* Qualified by its schema.  The alias may be NULL. */
extern RangeVar *make_table_name(Oid table, const char *alias);
extern ResTarget *make_target(Node *value, const char *name);
extern Node *make_subquery(SelectStmt *query, const char *alias, bool lateral);
extern SelectStmt *make_select(List *targets, List *from_clause);
extern Node *make_integer(int value);
extern Node *make_boolean(bool value);
extern Node *make_cast(Node *value, Oid type);
extern Node *make_oid(Oid value);
extern Node *make_string(const char *value);
extern Node *make_equality(Node *left, Node *right);
extern Node *make_sublink(SubLinkType type, SelectStmt *query);
extern SortBy *make_sort(Node *value);
extern Node *make_row_hash(List *values);
extern Node *make_and(Node *left, Node *right);

#endif							/* STRIDE_QUERY_TREE_H */
