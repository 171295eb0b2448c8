/*
 * key_watch.h
 *		Refusing a step that moves its own paging key.
 */
#ifndef STRIDE_EFFECTS_KEY_WATCH_H
#define STRIDE_EFFECTS_KEY_WATCH_H

#include "effects/source_guard.h"

typedef struct KeyWatch KeyWatch;

/* Does one of these queries assign a column that the key is computed from? */
extern bool assigns_key(const KeyedQuery *keyed, List *queries);

/* Refuses the queries if so.  It lives as long as "keyed". */
extern KeyWatch *key_watch_create(const KeyedQuery *keyed, List *queries);

/* Has it look out for the triggers of the tables that the guard has found written. */
extern void key_watch_triggers(KeyWatch *watch, const SourceGuard *guard);

/* Around the writing of a chunk.  "rest" is what remains to be read after its items. */
extern void key_watch_begin(KeyWatch *watch);
extern void key_watch_check(KeyWatch *watch, const ChunkItem *items, int count, const KeyRange *rest);

#endif							/* STRIDE_EFFECTS_KEY_WATCH_H */
