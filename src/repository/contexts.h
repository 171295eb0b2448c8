/*
 * contexts.h
 *		The stored contexts of jobs, steps and partitions.
 *
 * They are read and written in place, so they commit and roll back with the
 * work that changed them.
 */
#ifndef STRIDE_REPOSITORY_CONTEXTS_H
#define STRIDE_REPOSITORY_CONTEXTS_H

#include "utils/jsonb.h"

typedef enum ContextScope
{
	CONTEXT_JOB,				/* "id" is an instance's */
	CONTEXT_STEP,
	CONTEXT_PARTITION
} ContextScope;

typedef struct ContextRef
{
	ContextScope scope;
	int64		id;
	int			partition;
} ContextRef;

/* NULL stands for no value. */
extern Jsonb *context_get(ContextRef context, const char *key);
extern void context_set(ContextRef context, const char *key, Jsonb *value);

#endif							/* STRIDE_REPOSITORY_CONTEXTS_H */
