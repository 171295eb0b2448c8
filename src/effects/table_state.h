/*
 * table_state.h
 *		Telling whether a table is still the one that a checkpoint stands for.
 */
#ifndef STRIDE_EFFECTS_TABLE_STATE_H
#define STRIDE_EFFECTS_TABLE_STATE_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* What a step does with a table, which decides the evidence that can be kept. */
typedef struct TableRole
{
	bool		is_source;		/* the reader goes through its rows */
	bool		inserts;
	bool		deletes;
	List	   *assigned_columns;
} TableRole;

/*
 * Describes a locked table, as the current transaction has left it.  "earlier"
 * is the last such state, or NULL.
 */
extern Jsonb *table_state_take(Oid table, TableRole role, Jsonb *earlier);

/* Does it have a sample of what the step has done to the table? */
extern bool table_state_shows_work(Jsonb *state);

/* A text that changes whenever the table's rows may have been given other places. */
extern char *table_storage(Oid table);

/*
 * Says what has become of the table that a state describes, or NULL if "table"
 * is still that one.  With "may_be_swapped", a faithful copy will do.
 */
extern const char *table_state_change(Jsonb *state, Oid table, bool may_be_swapped);

#endif							/* STRIDE_EFFECTS_TABLE_STATE_H */
