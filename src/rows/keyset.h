/*
 * keyset.h
 *		Ordered keys, and conditions that select a range of them.
 */
#ifndef STRIDE_ROWS_KEYSET_H
#define STRIDE_ROWS_KEYSET_H

#include "utils/sortsupport.h"

#include "query/statement.h"

/* One value for each column of a keyset. */
typedef struct Key
{
	Datum	   *values;
	bool	   *isnull;
} Key;

typedef struct KeyColumn
{
	Node	   *expression;		/* raw */
	bool		descending;
	bool		nulls_first;
	Oid			type;
	int32		typmod;
	SortSupportData comparator;
} KeyColumn;

typedef struct Keyset
{
	int			count;
	KeyColumn  *columns;

	/* The job's parameters, then the bounds; statements over ranges use these. */
	Bindings   *bindings;
} Keyset;

/* "sort_list" is of SortBy nodes; the last columns of "desc" give their types. */
extern Keyset *keyset_create(List *sort_list, TupleDesc desc, const Bindings *params);

extern int	keyset_compare(const Keyset *keyset, Key a, Key b);
extern Key	keyset_copy(const Keyset *keyset, Key key);
extern List *keyset_to_texts(const Keyset *keyset, Key key);
extern Key	keyset_from_texts(const Keyset *keyset, List *texts);
extern char *keyset_describe(const Keyset *keyset, Key key);

/* A range includes its upper end.  With no lower.values, it is open below. */
typedef struct KeyRange
{
	Key			lower;
	bool		includes_lower;
	Key			upper;
} KeyRange;

/*
 * Binds the ends of a range, and cuts it into consecutive segments that an
 * index can scan.  A segment is named by a string.
 */
extern List *keyset_bind_range(Keyset *keyset, const KeyRange *range);

extern List *btree_operator_name(Oid type, int16 strategy);

/* A raw "a = b" for values of a column, whether or not its type's operators are on the search path. */
extern Node *make_key_equality(Oid table, AttrNumber column, Node *a, Node *b);
extern Node *make_null_test(Node *value, bool is_null);

/* One statement, kept for each kind of segment that it has been wanted for. */
typedef Node *(*RangeStatementBuilder) (Node *condition, void *arg);
typedef struct RangeStatement RangeStatement;

extern RangeStatement *range_statement_create(Keyset *keyset, const char *text, int flags,
											  RangeStatementBuilder build, void *arg);
extern Statement *range_statement_for(RangeStatement *ranged, const char *segment);

#endif							/* STRIDE_ROWS_KEYSET_H */
