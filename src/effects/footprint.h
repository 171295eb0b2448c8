/*
 * footprint.h
 *		The tables and columns that a step reads and writes.
 */
#ifndef STRIDE_EFFECTS_FOOTPRINT_H
#define STRIDE_EFFECTS_FOOTPRINT_H

#include "executor/execdesc.h"

#include "effects/table_use.h"

/* What the step is doing.  A statement that starts meanwhile is recorded as that part's. */
typedef enum StepActivity
{
	OUTSIDE_CHUNKS,
	READING_ITEMS,
	WRITING_ITEMS,
	TELLING_LISTENERS
} StepActivity;

typedef struct Footprint
{
	/* TableUses.  While a pipeline is open they are only appended, so their count says whether there is news. */
	List	   *uses;

	bool		calls_unknown_code; /* which may write any table */
	bool		calls_reading_code; /* which may read any table */
	bool		fires_triggers;
	bool		writes_remotely;	/* through an extension such as Citus */

	/* Optional: is told of each table that is about to be written, and may refuse it. */
	void		(*check_write) (Oid table);

	StepActivity activity;		/* goes back to OUTSIDE_CHUNKS when a transaction ends */
	CommandId	command;		/* of the step's own statement that started last */
	MemoryContext context;
	MemoryContextCallback cleanup;
} Footprint;

/* Lives as long as the current memory context. */
extern Footprint *footprint_create(void);

/* Notes whether rewritten queries call functions or fire triggers whose work analysis cannot see. */
extern void footprint_expect(Footprint *footprint, List *queries);

/* The same, and it adds the tables that they name. */
extern void footprint_declare(Footprint *footprint, List *queries, TableUser user);

/* Adds a read of all columns of a table. */
extern void footprint_declare_read(Footprint *footprint, Oid table, TableUser user);

/* Adds what every statement of this process uses from now on.  Returns the one watched so far. */
extern Footprint *footprint_watch(Footprint *footprint);

/* While set, it is called for every statement that has been started, once a footprint has been watched. */
extern void (*statement_started_hook) (QueryDesc *query, bool is_own_statement);

/* After DDL, the recorded tables and columns may be other ones. */
extern void footprint_forget(Footprint *footprint);

/* Locks the recorded tables, and forgets those that are gone. */
extern void footprint_forget_dropped(Footprint *footprint);

/* The TableUses that may write the items' values to a table. */
extern List *footprint_writes_to(const Footprint *footprint, Oid table);

/* These ask about the step's chunks, and about all tables that share rows with the given one. */
extern bool footprint_overwrites(const Footprint *footprint, Oid table);
extern bool footprint_inserts_into(const Footprint *footprint, Oid table);
extern bool footprint_deletes_from(const Footprint *footprint, Oid table);
extern bool footprint_changes_read(const Footprint *footprint, const TableUse *read);

/* Column 0 stands for any. */
extern bool footprint_assigns(const Footprint *footprint, Oid table, AttrNumber column);

/* The names of the columns that the step assigns. */
extern List *footprint_assigned_columns(const Footprint *footprint, Oid table);

/* The names of the columns whose old values the step's updates discard. */
extern List *footprint_replaced_columns(const Footprint *footprint, Oid table);

/* The number of pairs of a read by the reader and a write to the same table. */
extern int	footprint_conflicts(const Footprint *footprint, bool with_listeners);

/* A table that the reader reads and the step changes, where a function or trigger does either; or InvalidOid. */
extern Oid	footprint_hidden_conflict(const Footprint *footprint);

extern bool footprint_reader_writes(const Footprint *footprint);

/*
 * Does that user delete from a table that the reader does not read, or copy values
 * over its rows, in a function or on another server?
 */
extern bool footprint_overwrites_unread(const Footprint *footprint, TableUser user);

/* The TableUses that delete rows which may be on another server, or copy values over them, but for the tables in "locked". */
extern List *footprint_remote_overwrites(const Footprint *footprint, List *locked);

/* No check can tell whether those rows have changed, so the items must be current. */
static inline bool
footprint_needs_current_items(const Footprint *footprint)
{
	return footprint_overwrites_unread(footprint, USED_BY_FUNCTION) || footprint_overwrites_unread(footprint, USED_BY_STATEMENT);
}

/* May its chunks write tables that analysis does not show? */
static inline bool
footprint_is_open(const Footprint *footprint)
{
	return footprint->calls_unknown_code || footprint->fires_triggers;
}

static inline bool
is_readers_use(const TableUse *use)
{
	return use->user == USED_BY_READER || use->user == USED_BY_READERS_FUNCTION;
}

#endif							/* STRIDE_EFFECTS_FOOTPRINT_H */
