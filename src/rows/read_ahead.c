/*
 * read_ahead.c
 *		Serving several small chunks from one index scan.
 *
 * Starting a scan, which examines a whole page of the index, costs more than
 * reading twenty rows.  Where chunks are that small and follow one another
 * within microseconds, rows are read for several at once.  They are used only
 * for a few milliseconds, which is no older than those of one large chunk are
 * when it is written, and never by a step that writes its source.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "utils/timestamp.h"

#include "rows/read_ahead.h"

#define MAX_CHUNK_ITEMS_SERVED	100
#define MAX_CHUNK_BYTES_SERVED	((Size) 16 * 1024)
#define MAX_AGE_USECS			8000

ReadAhead *
read_ahead_create(const Query *query, const Plan *walk)
{
	ReadAhead  *ahead;

	if ((!IsA(walk, IndexScan) && !IsA(walk, IndexOnlyScan)) || walk->qual != NIL || query->hasSubLinks ||
		walk->initPlan != NIL || contain_mutable_functions((Node *) query))
		return NULL;
	foreach_ptr(TargetEntry, column, walk->targetlist)
	{
		if (!IsA(column->expr, Var))
			return NULL;
	}
	ahead = palloc0(sizeof(ReadAhead));
	ahead->rows = held_result_create();
	return ahead;
}

bool
read_ahead_pays(ReadAhead *ahead, const Chunk *chunk)
{
	TimestampTz now = GetCurrentTimestamp();
	bool		pays = chunk->max_items <= MAX_CHUNK_ITEMS_SERVED && ahead->last_bytes <= MAX_CHUNK_BYTES_SERVED &&
		now - ahead->asked_at <= MAX_AGE_USECS / READ_AHEAD_CHUNKS && !IsolationUsesXactSnapshot();

	ahead->asked_at = now;
	if (!pays || now - ahead->filled_at > MAX_AGE_USECS)
		held_result_clear(ahead->rows);
	return pays;
}
