/*
 * table_watch.h
 *		Noticing when a step's tables are altered, emptied or replaced under it.
 */
#ifndef STRIDE_EFFECTS_TABLE_WATCH_H
#define STRIDE_EFFECTS_TABLE_WATCH_H

#include "utils/jsonb.h"

#include "effects/footprint.h"

typedef struct TableWatch TableWatch;

/* "states" is what earlier chunks have stored, or NULL.  It lives as long as the current memory context. */
extern TableWatch *table_watch_create(const Footprint *footprint, int64 step_id, Jsonb *states);

/*
 * For a pipeline that has just been opened.  "source" is the table that its
 * position is in, if any.  "queries" are those whose columns it depends on, and
 * "selecting" those of them by which each chunk chooses its rows.
 */
extern void table_watch_follow(TableWatch *watch, Oid source, List *selecting, List *queries);

/* At a restart: fails unless the step still has the very tables that it had. */
extern void table_watch_check_resumed(TableWatch *watch);

/*
 * Locks the tables, before a chunk takes its snapshot, and fails if one has
 * lost its rows.  Returns false if the pipeline must be opened again.
 */
extern bool table_watch_lock(TableWatch *watch);

/* The OIDs of the tables that it locks. */
extern List *table_watch_locked(const TableWatch *watch);

/* Before a commit. */
extern void table_watch_note(TableWatch *watch);

/* After it: returns the states if they should be stored now, and otherwise NULL. */
extern Jsonb *table_watch_committed(TableWatch *watch);

#endif							/* STRIDE_EFFECTS_TABLE_WATCH_H */
