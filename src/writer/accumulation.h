/*
 * accumulation.h
 *		Recognizing an upsert whose result does not depend on the order of its rows.
 */
#ifndef STRIDE_WRITER_ACCUMULATION_H
#define STRIDE_WRITER_ACCUMULATION_H

#include "query/statement.h"

/* Does each ON CONFLICT in it only add to totals, or keep a least or greatest value? */
extern bool upserts_only_accumulate(Statement *statement);

#endif							/* STRIDE_WRITER_ACCUMULATION_H */
