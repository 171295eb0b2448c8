/*
 * anchor.h
 *		How processes find the extension's shared state.
 */
#ifndef STRIDE_SHMEM_ANCHOR_H
#define STRIDE_SHMEM_ANCHOR_H

#include "datatype/timestamp.h"
#include "storage/condition_variable.h"
#include "storage/dsm.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

/*
 * Different versions of the library meet here, so this layout must never
 * change.  The lock and the condition variable are here too, since an exiting
 * process may touch them after it has unmapped every segment.
 */
typedef struct Anchor
{
	LWLock		lock;			/* guards the rest, and the segment */
	ConditionVariable changed;

	dsm_handle	segment;
	char		version[NAMEDATALEN];	/* of the library that made it */
	TimestampTz loaded_at;		/* when that library was loaded */
	TimestampTz superseded_at;	/* when another version was, or 0 */
	int			workers;		/* that use the segment */

	bool		has_launcher;	/* the postmaster keeps one running */
	Latch	   *launcher;
} Anchor;

extern Anchor *anchor;

extern void anchor_note_library_loaded(void);

/* Maps this version's segment.  If there is none, makes one and has it initialized. */
extern void *anchor_attach(Size size, void (*initialize) (void *address));

/* Returns NULL unless that segment is still in use, and of this version. */
extern void *anchor_attach_worker(dsm_handle segment);

/* False before this process has attached, and once another version has taken over. */
extern bool anchor_is_attached(void);

#endif							/* STRIDE_SHMEM_ANCHOR_H */
