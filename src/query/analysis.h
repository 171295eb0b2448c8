/*
 * analysis.h
 *		Questions about analyzed queries.
 */
#ifndef STRIDE_QUERY_ANALYSIS_H
#define STRIDE_QUERY_ANALYSIS_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

/* Could a function called here write, or see the running statement's writes? */
extern bool calls_unknown_code(Node *expression_or_query);

/* Do they call a function that is not built in, whatever its volatility? */
extern bool calls_user_function(List *queries);

/* Do they call such a function that is not immutable, and so may run queries of its own? */
extern bool may_read_unnamed_tables(List *queries);

/* Has it a trigger other than those that the server makes for constraints? */
extern bool has_user_triggers(Relation table);

/* Does LIMIT, DISTINCT ON or a window make a row depend on other rows?  The second looks into subqueries too. */
extern bool ranks_own_rows(const Query *query);
extern bool ranks_rows(Query *query);

/* Has it a join with an alias, which hides the names of the tables within? */
extern bool has_aliased_join(const Query *query);

/* The queries of a statement that write, those in WITH included. */
extern List *writing_queries(List *queries);

/* Does one of them update or delete rows of a foreign table? */
extern bool changes_foreign_rows(List *queries);

/* Is this table, or one of its partitions or children, a foreign table? */
extern bool has_foreign_rows(Oid table);

typedef struct TableColumn
{
	Oid			table;
	AttrNumber	column;
} TableColumn;

/* Follows a bare column through subqueries and views to the table it is from. */
extern bool trace_to_table_column(Query *query, Node *expression, TableColumn *origin);

/* The same, and through those of each query's own WITH queries that could be written as subqueries. */
extern bool trace_through_with_queries(Query *query, Node *expression, TableColumn *origin);

/* NULL unless the entry is a subquery, or such a WITH query. */
extern Query *subquery_of(const Query *query, const RangeTblEntry *entry);

/* The TableColumns that an expression is computed from. */
extern List *table_columns_behind(Query *query, Node *expression);

/* The Vars that a generated column is computed from; NIL for any other. */
extern List *generation_inputs(TableColumn column);

/* Does it call a volatile function, itself or in the subqueries and views that its columns are from? */
extern bool depends_on_volatile(Query *query, Node *expression);

/* The OIDs of the tables that a query reads or writes, once for each time that it names them. */
extern List *tables_read(Query *query);

/* Removes casts that never make two values into one. */
extern Node *strip_lossless_casts(Node *expression);

/* The parts of a query's WHERE, or of the ON of a MERGE. */
extern List *join_tests(const Query *query);

/* The numbers of the columns by which ON CONFLICT finds a row; 0 for an expression. */
extern List *conflict_columns(const OnConflictExpr *conflict, Oid target);

#endif							/* STRIDE_QUERY_ANALYSIS_H */
