/*
 * receiver.h
 *		Passing a statement's rows to a callback, always in the same shape.
 */
#ifndef STRIDE_QUERY_RECEIVER_H
#define STRIDE_QUERY_RECEIVER_H

#include "access/attmap.h"
#include "tcop/dest.h"
#include "utils/plancache.h"

/* Takes a result row; returns false if it wants no more. */
typedef bool (*RowCallback) (TupleTableSlot *row, void *arg);

typedef struct RowReceiver
{
	DestReceiver base;
	RowCallback callback;
	void	   *arg;
	TupleDesc	columns;		/* that the callback expects; NULL for any */
	const CachedPlanSource *source;
	AttrMap    *map;			/* NULL if the source still has those columns */
	TupleTableSlot *mapped;
} RowReceiver;

extern DestReceiver *row_receiver_init(RowReceiver *receiver, RowCallback callback, void *arg,
									   TupleDesc columns, const CachedPlanSource *source);

#endif							/* STRIDE_QUERY_RECEIVER_H */
