/*
 * way.h
 *		Choosing how a reader goes through the rows of its query.
 */
#ifndef STRIDE_READER_WAY_H
#define STRIDE_READER_WAY_H

#include "reader/identity_list.h"
#include "reader/mark/rising_key.h"
#include "reader/own_output.h"

/* A paging or cursor reader, before it is known what the step writes. */
typedef struct QueryReader
{
	Reader		base;
	ReaderQuery *query;
	List	   *locking_clauses;	/* of its own */
	bool		runs_once;
	bool		materializes;
	RisingKey  *rising_key;		/* NULL unless it is incremental */
} QueryReader;

typedef enum Way
{
	WAY_DIRECT,					/* key ranges; or for a cursor without a key, a count of rows */
	WAY_LIST,
	WAY_RESULT
} Way;

typedef struct Arrangement
{
	const QueryReader *reader;
	const ReaderQuery *query;
	const ItemEnvironment *environment;
	const Footprint *footprint;
	RowOrder	order;
	Oid			source;
	RowIdentity *identity;		/* NULL unless rows can be read anew by it */
	List	   *locking_clauses;
	OwnOutput	own_output;

	const struct Arrangement *unlimited;	/* for the query without its LIMIT, or NULL if it has none */

	bool		has_effects;	/* its query changes data, so no row may be computed twice */
	bool		overwrites;		/* a table that the reader reads */
	bool		replaces_values;	/* or deletes rows, in any table */
	bool		changes_reads;
	bool		moves_rows;		/* it assigns the key, or inserts into the source */
} Arrangement;

extern Arrangement survey_reader(const QueryReader *reader, const ItemEnvironment *environment);
extern Way	choose_way(const Arrangement *plan);

/* A list that has been stored keeps its columns and its order, whatever has become of the table. */
extern ListLayout list_layout(const Arrangement *plan);

/* A reader that asks for locks, or for what is new, is to have each row as the chunk finds it. */
extern bool must_store_values(const Arrangement *plan);

/* Workers can share a cursor only through a copy. */
extern bool asks_for_copy(const Arrangement *plan);

extern bool picks_rows_at_random(const Arrangement *plan);

/* Are its items computed from rows that can change while they wait? */
extern bool may_be_outdated(const Arrangement *plan);

/* Does its identity find an item's rows cheaply, wherever they have moved? */
extern bool can_recompute(const Arrangement *plan);

/* If we cannot tell which items are outdated, all must be read again.  A window would take all rows each time. */
extern bool may_write_outdated_items(const Arrangement *plan);

extern Way way_of_bounds(Jsonb *bounds);

#endif							/* STRIDE_READER_WAY_H */
