/*
 * clock_stamp.h
 *		Whether a default or a trigger gives a column the time of the writing transaction.
 */
#ifndef STRIDE_READER_MARK_CLOCK_STAMP_H
#define STRIDE_READER_MARK_CLOCK_STAMP_H

#include "query/analysis.h"

/* Of several that may apply to a column, the highest counts. */
typedef enum Stamp
{
	STAMP_NONE,					/* the column keeps the value that it has */
	STAMP_CLOCK,
	STAMP_OTHER
} Stamp;

/* "value" is an analyzed default, or NULL. */
extern bool default_is_clock(const Node *value);

/* What the enabled row triggers of one table assign to a column before an event, such as TRIGGER_TYPE_INSERT. */
extern Stamp triggers_stamp(TableColumn column, int event);

#endif							/* STRIDE_READER_MARK_CLOCK_STAMP_H */
