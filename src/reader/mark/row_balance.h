/*
 * row_balance.h
 *		Finding the rows that a table's pages have gained, and none of them has lost.
 */
#ifndef STRIDE_READER_MARK_ROW_BALANCE_H
#define STRIDE_READER_MARK_ROW_BALANCE_H

#include "reader/mark/row_entries.h"
#include "repository/censuses.h"

typedef struct RowBalance RowBalance;

/* Only gains with keys up to "through" count, and so none if that is NULL. */
extern RowBalance *row_balance_begin(const RisingKey *key, const char *through);

extern void row_balance_gain(RowBalance *balance, const PageEntries *entries);
extern void row_balance_lose(RowBalance *balance, const PageEntries *entries);
extern bool row_balance_has_gains(const RowBalance *balance);

/* Stores the keys of those rows as late ones, for one mark or with 0 for all. */
extern void row_balance_end(RowBalance *balance, const Census *census, int64 mark_id);

#endif							/* STRIDE_READER_MARK_ROW_BALANCE_H */
