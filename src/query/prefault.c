/*
 * prefault.c
 *		Mapping shared buffers into a new process ahead of their use.
 *
 * A worker starts with no shared buffer mapped.  Without huge pages, the first
 * write to each page of memory faults, which is a sixth of the cost of a bulk
 * insert.  Buffers are mostly handed out in order, so where the kernel can map
 * many pages at once, we have it map those around the buffer filled last.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "query/prefault.h"

#define REGION_BUFFERS 256

void
prefault_buffers_near(Relation table, BlockNumber block)
{
#ifdef MADV_POPULATE_WRITE
	static bool *region_is_mapped;
	Buffer		recent = PrefetchBuffer(table, MAIN_FORKNUM, block).recent_buffer;
	int			region = (recent - 1) / REGION_BUFFERS;
	int			first = region * REGION_BUFFERS;
	char	   *start;
	Size		length;

	if (recent == InvalidBuffer || BufferIsLocal(recent))
		return;
	if (region_is_mapped == NULL)
		region_is_mapped = MemoryContextAllocZero(TopMemoryContext, NBuffers / REGION_BUFFERS + 1);
	if (region_is_mapped[region])
		return;
	region_is_mapped[region] = true;

	/* It is only advice, so an older kernel's refusal does not matter. */
	start = BufferGetBlock(first + 1);
	length = (Size) Min(REGION_BUFFERS, NBuffers - first) * BLCKSZ;
	start -= (uintptr_t) start % sysconf(_SC_PAGESIZE);
	(void) madvise(start, length, MADV_POPULATE_READ);
	(void) madvise(start, length, MADV_POPULATE_WRITE);
#endif
}
