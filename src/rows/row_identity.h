/*
 * row_identity.h
 *		What the rows of a reader's query are known by, however they change.
 */
#ifndef STRIDE_ROWS_ROW_IDENTITY_H
#define STRIDE_ROWS_ROW_IDENTITY_H

#include "rows/keyed_query.h"

typedef struct ReaderQuery
{
	SelectStmt *raw;			/* without its locking clauses */
	const char *text;
	Bindings   *params;
	TupleDesc	desc;
	List	   *key;			/* SortBy nodes */
	KeyedQuery *keyed;			/* NULL if it has no key */
	Query	   *analyzed;		/* selects its columns from it, and then its key */
} ReaderQuery;

/* "key" is a list of SortBy nodes, or NIL. */
extern ReaderQuery *reader_query_create(SelectStmt *raw, const char *text, List *key, Bindings *params);

/* The query itself, unless it ends in LIMIT or OFFSET. */
extern const ReaderQuery *without_limit(const ReaderQuery *query);

/* The analyzed query as the user wrote it. */
extern Query *own_query(const ReaderQuery *query);

/* What the key, or else the query's own ORDER BY, is computed from. */
typedef struct RowOrder
{
	List	   *columns;		/* TableColumns */
	List	   *entries;		/* the RangeTblEntries of their tables */
	bool		can_change;		/* an update of a row can move it */
	bool		has_groups;		/* they are columns that a query groups by */
	bool		is_obscure;		/* it also depends on something else, such as the branch of a UNION */
	bool		is_computed;	/* by a window, or a volatile or set-returning function */
	bool		is_volatile;	/* by a volatile function */
	bool		is_random;		/* by one that reads no table, such as random() or nextval() */
	bool		has_lookups;	/* by a subquery, an aggregate, a window or a user's function */
} RowOrder;

extern RowOrder row_order_of(const ReaderQuery *query);

/* The same for the query's column of this index. */
extern RowOrder columns_behind(const ReaderQuery *query, int index);

/* Does that column show a column of this mention of a table, unchanged? */
extern bool shows_column(const ReaderQuery *query, int index, const RangeTblEntry *entry, AttrNumber number);

/* The table whose rows the reader goes through, or NULL. */
extern RangeTblEntry *source_entry_of(const ReaderQuery *query, const RowOrder *order);

/* Does it only filter one table? */
extern bool is_plain_scan(const ReaderQuery *query);

/* Would the planner merge it into a join, rather than run it whole? */
extern bool merges_into_join(const ReaderQuery *query);

/* Is a result row made of several rows, by grouping or by a window, here or in a subquery? */
extern bool sums_up_rows(const ReaderQuery *query);

typedef struct RowIdentity
{
	KeyedQuery *rows;			/* the query, perhaps with more columns, keyed by its identity */
	int		   *item_columns;	/* where the reader's own items have it; NULL if they do not */
	bool		is_primary_key; /* rather than a group's columns, or a key that may have ties */

	/* Set if it is the primary key of one table in the query's own FROM list. */
	RangeTblEntry *table;
} RowIdentity;

/* Rows with the same identity have the same place in the order.  NULL if there is none. */
extern RowIdentity *row_identity_of(const ReaderQuery *query, const RowOrder *order);

/* "raw" is a variant of the query, and "columns" are indexes among its own. */
extern RowIdentity *identity_by_columns(const ReaderQuery *query, SelectStmt *raw, List *columns);

/* For a key that cannot change. */
extern RowIdentity *identity_by_key(const ReaderQuery *query);

/* Columns of a query that say which row of a table a result row is from. */
typedef struct ShownKey
{
	Oid			table;
	List	   *table_columns;	/* numbers; those of ctid and tableoid, if it has no key */
	List	   *columns;		/* indexes among the query's */

	/* Only for the rows that a statement writes. */
	List	   *constants;		/* TargetEntries of further columns, for which it gives one value */
	bool		is_partial;		/* it may write only a few of the rows that have this key */
} ShownKey;

/* A ShownKey for each mention of a table whose primary key the query shows. */
extern List *shown_keys(const ReaderQuery *query);

/* The query with such columns added for the other tables in its own FROM list.  Appends to "keys". */
extern ReaderQuery *with_row_keys(const ReaderQuery *query, List **keys);
extern bool has_added_keys(TupleDesc columns);

/* Can the query select more columns of that table, and still be looked up by them? */
extern bool can_show_columns_of(const ReaderQuery *query, RangeTblEntry *entry);
extern void show_table_column(SelectStmt *raw, const RangeTblEntry *entry, AttrNumber number, const char *label);

/* Would with_row_keys() add the ctid of this table, for want of a key? */
extern bool adds_place_of(const ReaderQuery *query, RangeTblEntry *entry);

#endif							/* STRIDE_ROWS_ROW_IDENTITY_H */
