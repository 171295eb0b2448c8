/*
 * accumulation.h
 *		Recognizing statements that add items up into totals.
 */
#ifndef STRIDE_WRITER_ACCUMULATION_H
#define STRIDE_WRITER_ACCUMULATION_H

#include "query/statement.h"

/* Does each ON CONFLICT in it only add to totals, or keep a least or greatest value?  Then the order of items does not matter. */
extern bool upserts_only_accumulate(Statement *statement);

/* Has it a GROUP BY?  This needs no transaction. */
extern bool groups_rows(const Statement *statement);

#endif							/* STRIDE_WRITER_ACCUMULATION_H */
