/*
 * item_checks.h
 *		Choosing what keeps the items of a reader that runs once from overwriting newer values.
 */
#ifndef STRIDE_READER_ITEM_CHECKS_H
#define STRIDE_READER_ITEM_CHECKS_H

#include "reader/stale_items.h"
#include "reader/way.h"

/* Are the rows that the items overwrite in tables that the reader does not read to be checked? */
extern bool checks_unread_tables(const Arrangement *plan);

/* Must the reader give every item again before it is written?  May a function or trigger yet show that it must? */
extern bool checks_all_items(const Arrangement *plan);
extern bool may_come_to_check_all(const Arrangement *plan);

/* All but the list of checks.  "query" is the plan's, perhaps with columns added for these ShownKeys. */
extern ItemChecks plan_item_checks(const Arrangement *plan, const ReaderQuery *query, List *keys);

/* The same for a reader whose query cannot be analyzed. */
extern ItemChecks plan_unseen_item_checks(CountedReader *reader, const ItemEnvironment *environment);

#endif							/* STRIDE_READER_ITEM_CHECKS_H */
