/*
 * split.h
 *		How a statement is split, for the files of this directory.
 *
 * The ranges together do what the statement does if each result row comes from
 * rows of one key (shape.c), if all else that it reads is the same for every
 * range (repeats.c), and if no range sees what another wrote (rereads.c,
 * foreign_keys.c).  Otherwise it is refused.
 */
#ifndef STRIDE_DML_SPLIT_H
#define STRIDE_DML_SPLIT_H

#include "query/tree.h"
#include "rows/keyed_query.h"
#include "writer/writer.h"

typedef struct DmlStatement
{
	const char *text;
	RawStmt    *raw;
	Bindings   *params;
	Query	   *query;			/* analyzed; a view is still a relation */
	Query	   *rewritten;
	List	   *mentions;		/* of tables in "rewritten" */
	List	   *lookups;		/* those of them that are neither written nor ranged */
	List	   *cascades;		/* Mentions for what foreign keys will change */
} DmlStatement;

/* One place where a statement names a table. */
typedef struct Mention
{
	Oid			table;
	List	   *tables;			/* OIDs of it and of the children it stands for */
	List	   *read_columns;	/* names; "*" for the whole row */
	Query	   *writer;			/* the query whose target it is, or NULL */
	List	   *assigned_columns;	/* names, with those generated from them */
	bool		adds_or_deletes;
} Mention;

/* A query, and the entry of its range table through which the rows come. */
typedef struct Level
{
	Query	   *query;
	int			entry;
} Level;

/* A relation that the statement might be ranged over. */
typedef struct Source
{
	List	   *levels;			/* from the statement down to the relation */
	RangeTblEntry *entry;

	/* These point into the raw statement. */
	RangeVar   *name;
	Node	  **place;			/* in a FROM list; NULL for a target */
	Node	  **where;			/* NULL if no WHERE clause can name it */
} Source;

typedef struct KeyPart
{
	AttrNumber	column;
	SortByDir	direction;
	SortByNulls nulls;
} KeyPart;

/* Rows that agree in "columns" belong together, so a key may have no others. */
typedef struct Grouping
{
	const char *reason;			/* for refuse_split() */
	Bitmapset  *columns;
	bool		chooses_key;	/* they replace a default key that has others */
	bool		is_advice;		/* any key will do: two such rows are an error anyway */
} Grouping;

/* A statement, and how it is to be ranged. */
typedef struct Split
{
	DmlStatement *statement;
	Source	   *source;
	List	   *key;			/* KeyParts */

	KeyedQuery *keys;
	int			lead_column;	/* of "keys": finds its rows by an index; or -1 */
} Split;

#define STAGE_HINT \
	"Store that result in a table with an earlier statement, and read it from there."
#define MOVED_KEY_DETAIL "A row whose key moved into a later range would be changed again."
#define MOVED_KEY_HINT "Name indexed columns that the statement does not change in \"key\"."
#define CURSOR_HINT \
	"Use a chunk step with a cursor_reader and materialize => true, which runs a query once."

/* dml.c */
pg_noreturn extern void refuse_split(const char *what, const char *detail, const char *hint);

/* source.c */
extern List *find_sources(const DmlStatement *statement, const char *over);
extern Query *source_query(const Source *source);
extern char *source_column_name(const Source *source, AttrNumber column);
extern Node *source_column(const Source *source, AttrNumber column);
extern Node *statement_with_condition(const DmlStatement *statement, const Source *source,
									  Node *condition);

/* shape.c */
extern Node *strip_lossless_casts(Node *expression);
extern List *join_tests(const Query *query);
extern bool ranks_rows(Query *subquery);
extern List *find_groupings(const Source *source);
extern void check_row_order(const Split *split, int workers);

/* repeats.c */
extern void check_repeated_parts(const DmlStatement *statement, const Source *source);

/* mentions.c */
extern bool is_table_entry(const RangeTblEntry *entry);
extern Mention *make_mention(const RangeTblEntry *entry, const RTEPermissionInfo *use);
extern List *find_mentions(Query *statement);
extern bool fires_row_trigger(const DmlStatement *statement, int type);
extern bool tables_overlap(List *a, List *b);
extern bool columns_overlap(List *a, List *b);
extern bool read_sees_change(const Mention *read, const Mention *change);

/* rereads.c */
extern List *find_lookups(const DmlStatement *statement, const Source *source);
extern void check_rereads(const DmlStatement *statement);
extern void watch_rereads(const DmlStatement *statement);

/* foreign_keys.c */
extern void check_foreign_keys(const Split *split, bool report);

/* key.c */
extern List *choose_key(const Source *source, const char *text, List *groupings);
extern List *primary_key_of(const Source *source);
extern List *key_sort_list(const Split *split, bool qualified);
extern double unindexed_pages(const Source *source, AttrNumber column);
extern void check_key_is_kept(const Split *split);

/* key_reader.c and range_writer.c */
extern Reader *key_reader_create(Split *split, const ItemEnvironment *environment);
extern Writer *range_writer_create(const Split *split, const ItemEnvironment *environment);

#endif							/* STRIDE_DML_SPLIT_H */
