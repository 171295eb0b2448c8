/*
 * values.h
 *		Typed values as text or jsonb that any later session reads back alike.
 */
#ifndef STRIDE_BASE_VALUES_H
#define STRIDE_BASE_VALUES_H

#include "executor/tuptable.h"
#include "utils/jsonb.h"

extern int	enter_portable_formats(void);
extern void leave_portable_formats(int level);

extern char *value_to_text(Datum value, Oid type);
extern Datum value_from_text(const char *text, Oid type, int32 typmod);
extern Jsonb *value_to_json(Datum value, Oid type);
extern Jsonb *slot_to_object(TupleTableSlot *slot);

/* "desc" must have been blessed. */
extern Jsonb *row_to_object(TupleDesc desc, Datum *values, bool *isnull);
extern void row_from_object(TupleDesc desc, Jsonb *object, Datum *values, bool *isnull);

extern int	column_index(TupleDesc desc, const char *name);
extern char *column_names(TupleDesc desc);
extern TupleDesc leading_columns(TupleDesc desc, int count);

#endif							/* STRIDE_BASE_VALUES_H */
