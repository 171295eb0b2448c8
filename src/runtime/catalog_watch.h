/*
 * catalog_watch.h
 *		How the launcher learns of new databases and dropped roles.
 */
#ifndef STRIDE_RUNTIME_CATALOG_WATCH_H
#define STRIDE_RUNTIME_CATALOG_WATCH_H

#include "nodes/pg_list.h"

extern void catalog_watch_init(void);

/* These return new lists of OIDs. */
extern List *list_open_databases(void);

/* Both are since their last call. */
extern List *newly_open_databases(void);
extern bool roles_may_have_changed(void);

#endif							/* STRIDE_RUNTIME_CATALOG_WATCH_H */
