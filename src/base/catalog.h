/*
 * catalog.h
 *		Small questions about tables and types.
 */
#ifndef STRIDE_BASE_CATALOG_H
#define STRIDE_BASE_CATALOG_H

#include "catalog/pg_type_d.h"
#include "nodes/pg_list.h"

/* With its schema, and quoted as SQL needs. */
extern char *qualified_relation_name(Oid relation);

/* The OIDs of all the tables that it is a partition or a child of, the nearest first. */
extern List *table_ancestors(Oid table);

static inline bool
type_is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

#endif							/* STRIDE_BASE_CATALOG_H */
