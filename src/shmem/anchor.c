/*
 * anchor.c
 *		How processes find the extension's shared state.
 *
 * A library that is not preloaded cannot reserve shared memory.  So the state
 * is a pinned dynamic segment, made by whoever needs it first, and only a small
 * anchor takes from the memory that the server keeps spare.
 *
 * Such a library can also be replaced under a running server, while sessions
 * that have loaded the old one live on.  The version loaded later is the one on
 * disk.  It takes over, with a new segment, once no worker uses the old one.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "pg_stride.h"
#include "shmem/anchor.h"

Anchor	   *anchor;

static TimestampTz loaded_at;
static dsm_segment *mapped;

void
anchor_note_library_loaded(void)
{
	loaded_at = GetCurrentTimestamp();
}

static void
lock_anchor(void)
{
	if (anchor == NULL)
	{
		bool		found;

		LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
		anchor = ShmemInitStruct("pg_stride anchor", sizeof(Anchor), &found);
		if (!found)
		{
			*anchor = (Anchor) {.segment = DSM_HANDLE_INVALID};
			LWLockInitialize(&anchor->lock, LWLockNewTrancheId());
			ConditionVariableInit(&anchor->changed);
		}
		LWLockRelease(AddinShmemInitLock);
		LWLockRegisterTranche(anchor->lock.tranche, STRIDE_EXTENSION);
	}
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
}

/* If not, and ours is the later one, the old launcher must start no more workers: they would load ours. */
static bool
segment_is_of_this_version(void)
{
	bool		matches = strcmp(anchor->version, stride_version) == 0;

	if (loaded_at > Max(anchor->loaded_at, anchor->superseded_at))
		anchor->superseded_at = matches ? 0 : loaded_at;
	return matches;
}

static void
keep_mapped(dsm_segment *segment)
{
	if (segment == NULL)
		elog(ERROR, "could not map the shared state of pg_stride");
	dsm_pin_mapping(segment);
	mapped = segment;
}

static void
check_may_take_over(void)
{
	if (loaded_at < anchor->loaded_at)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("this session has loaded pg_stride %s, which version %s has replaced",
						stride_version, anchor->version),
				 errhint("Connect again.")));
	if (anchor->workers > 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("cannot use pg_stride %s while jobs run under version %s", stride_version, anchor->version),
				 errhint("Wait for those jobs, or end their workers with pg_terminate_backend().")));
}

/* The old launcher, if any, wakes to find that it is no longer attached. */
static void
replace_segment(dsm_segment *segment)
{
	dsm_pin_segment(segment);
	if (anchor->segment != DSM_HANDLE_INVALID)
		dsm_unpin_segment(anchor->segment);
	anchor->segment = dsm_segment_handle(segment);
	strlcpy(anchor->version, stride_version, sizeof(anchor->version));
	anchor->loaded_at = loaded_at;
	anchor->superseded_at = 0;
	if (anchor->launcher != NULL)
		SetLatch(anchor->launcher);
	anchor->launcher = NULL;
	anchor->has_launcher = false;
}

void *
anchor_attach(Size size, void (*initialize) (void *address))
{
	lock_anchor();
	if (segment_is_of_this_version())
		keep_mapped(dsm_attach(anchor->segment));
	else
	{
		dsm_segment *segment;

		check_may_take_over();
		segment = dsm_create(size, 0);
		initialize(dsm_segment_address(segment));
		replace_segment(segment);
		keep_mapped(segment);
	}
	LWLockRelease(&anchor->lock);
	return dsm_segment_address(mapped);
}

static void
count_worker_out(int code, Datum arg)
{
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
	anchor->workers--;
	LWLockRelease(&anchor->lock);
}

void *
anchor_attach_worker(dsm_handle segment)
{
	lock_anchor();
	if (segment_is_of_this_version() && anchor->segment == segment)
	{
		keep_mapped(dsm_attach(segment));
		before_shmem_exit(count_worker_out, (Datum) 0);
		anchor->workers++;
	}
	LWLockRelease(&anchor->lock);
	return mapped != NULL ? dsm_segment_address(mapped) : NULL;
}

bool
anchor_is_attached(void)
{
	return mapped != NULL && dsm_segment_handle(mapped) == anchor->segment;
}
