/*
 * passes.h
 *		Updating a table in passes over each page.
 */
#ifndef STRIDE_ROWS_PASSES_H
#define STRIDE_ROWS_PASSES_H

#include "datatype/timestamp.h"

#include "chunk/buffer.h"

#define MAX_PASSES 16

/* For a table below this size, no order is much better than another. */
#define SMALL_TABLE_PAGES 64

/* In how many passes an update of these columns, given by name, is best done. */
extern int	count_passes(Oid table, List *assigned_columns);

typedef struct PassPlan
{
	int			count;			/* below 2, the rows keep their order */
	int			place_column;	/* of the rows' ctid */
	int			window_pages;
} PassPlan;

extern PassPlan plan_passes(Oid table, int count, int place_column, int workers);

/* An outer join may have no row of the table. */
static inline BlockNumber
page_of_entry(PassPlan plan, const Datum *values, const bool *isnull)
{
	return isnull[plan.place_column] ? 0 : ItemPointerGetBlockNumber((ItemPointer) DatumGetPointer(values[plan.place_column]));
}

/*
 * Sorts the indexes of a window's rows, which are in the order of their places,
 * by pass.  "ends" gets the number of rows up to the end of each pass.
 */
extern int *sort_into_passes(const Chunk *window, PassPlan plan, int *ends);

/* A window that has had some of its passes. */
typedef struct OpenWindow
{
	int64		next_row;
	bool		is_mid_pass;

	/* Of the passes whose old row versions still take up its pages, oldest first. */
	TransactionId unpruned[MAX_PASSES];
	int			unpruned_count;
	int			room;			/* the most that there have been, which its pages now have room for */
} OpenWindow;

#define MAX_OPEN_WINDOWS 256

/* Starts zeroed. */
typedef struct PassSchedule
{
	OpenWindow	windows[MAX_OPEN_WINDOWS];
	int			count;
	TimestampTz horizon_moved_at;	/* past a pass; or when the first ended */
	bool		horizon_is_slow;
	bool		horizon_is_stuck;
} PassSchedule;

#define OPEN_NEXT_WINDOW	(-1)
#define WAIT_FOR_HORIZON	(-2)

/* The index of the window to go on with, or one of the above. */
extern int	choose_window(PassSchedule *schedule, bool can_open_another);

/* A chunk of that window has committed, and may have ended a pass. */
extern void note_window_progress(PassSchedule *schedule, int window, int64 next_row, TransactionId ended_pass);
extern void close_window(PassSchedule *schedule, int window);

#endif							/* STRIDE_ROWS_PASSES_H */
