/*
 * one_offs.h
 *		What is stored of one-off jobs besides their definitions.
 */
#ifndef STRIDE_REPOSITORY_ONE_OFFS_H
#define STRIDE_REPOSITORY_ONE_OFFS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* Waits for any other session that is launching the job. */
extern void one_off_lock(int64 job_id);

/* With a NULL "work", it becomes an ordinary job. */
extern void one_off_record(int64 job_id, Jsonb *work, const char *title);

/* The stored name of a role's newest job that was given none and whose Work has this meaning, or NULL. */
extern char *one_off_find_unnamed(Oid owner, const char *meaning);

/*
 * A role's one-off Jobs whose last run is unfinished, newest first.  A running
 * one is left out if its Work has another meaning and another spelling.
 */
extern List *one_offs_unfinished(Oid owner, const char *meaning, const char *spelling);

/* Has any attempt committed a change, or might it have made one elsewhere? */
extern bool instance_has_written(int64 instance_id);

/* Deletes an instance's caller_settings once neither a restart nor a replay can need them. */
extern void forget_caller_settings(int64 instance_id);

#endif							/* STRIDE_REPOSITORY_ONE_OFFS_H */
