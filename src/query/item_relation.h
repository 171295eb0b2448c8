/*
 * item_relation.h
 *		The relation "items", in parse trees and in plans.
 */
#ifndef STRIDE_QUERY_ITEM_RELATION_H
#define STRIDE_QUERY_ITEM_RELATION_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#define ITEMS_RELATION "items"

/*
 * FROM entries that show the published items under an alias, and the
 * expression that goes with them for an item's index in its list.
 */
extern List *make_items_from(TupleDesc desc, const char *alias);
extern Node *make_item_index(void);

/* The SelectStmts by which a raw statement scans the published items. */
extern List *find_item_selects(Node *statement);

/* Lets a statement read the relation "items". */
extern void provide_items_relation(Node *statement, TupleDesc desc);
extern bool is_items_relation(const Node *from_entry);

/* Is this stride.chunk_rows(), or a scan of it? */
extern bool is_item_scan_function(Oid function);
extern bool is_item_scan(const Plan *plan);

#endif							/* STRIDE_QUERY_ITEM_RELATION_H */
