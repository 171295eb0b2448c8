/*
 * busy_row.h
 *		Reading and updating the rows that may change with every chunk.
 */
#ifndef STRIDE_REPOSITORY_BUSY_ROW_H
#define STRIDE_REPOSITORY_BUSY_ROW_H

#include "access/htup.h"
#include "utils/relcache.h"

typedef enum BusyTable
{
	BUSY_INSTANCE,
	BUSY_STEP,
	BUSY_PARTITION
} BusyTable;

typedef struct BusyRow
{
	BusyTable	kind;
	int64		id;
	int			number;			/* of a partition, within its step */
	Relation	table;
	HeapTuple	tuple;			/* a copy */
} BusyRow;

/* The latest committed version, whatever the isolation level; or this transaction's own. */
extern BusyRow busy_row_open(BusyTable kind, int64 id, int number, bool for_update);

/* No indexed column may change.  Closes the row. */
extern void busy_row_update(BusyRow *row, int count, int *columns, Datum *values);
extern void busy_row_close(BusyRow *row);

#endif							/* STRIDE_REPOSITORY_BUSY_ROW_H */
