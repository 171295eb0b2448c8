/*
 * file_identity.c
 *		Knowing a file under another name.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "file/file_identity.h"
#include "file/open_file.h"

typedef struct Inode
{
	uint64		device;
	uint64		number;
} Inode;

typedef struct KeptPath
{
	Inode		inode;
	int			index;
	bool		is_link;
} KeptPath;

/* A deleted file's inode is soon used again, so the time of its creation is needed too. */
int64
path_identity(const char *path)
{
#ifdef STATX_BTIME
	struct statx status;

	if (!names_large_object(path) && statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) == 0 &&
		(status.stx_mask & STATX_BTIME) != 0 && status.stx_btime.tv_sec != 0)
	{
		uint64		parts[] = {status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec};

		return (int64) hash_bytes_extended((const unsigned char *) parts, sizeof(parts), 0);
	}
#endif
	return 0;
}

/* A path that cannot be examined is kept, for whoever opens it to report. */
List *
one_path_per_file(List *paths)
{
	HASHCTL		layout = {.keysize = sizeof(Inode), .entrysize = sizeof(KeptPath), .hcxt = CurrentMemoryContext};
	HTAB	   *files = hash_create("pg_stride files by inode", 64, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	List	   *kept = NIL;

	foreach_ptr(char, path, paths)
	{
		struct stat status;
		bool		exists = !names_large_object(path) && lstat(path, &status) == 0;
		bool		is_link = exists && S_ISLNK(status.st_mode);
		bool		is_known = false;

		CHECK_FOR_INTERRUPTS();
		if (exists && (!is_link || stat(path, &status) == 0))
		{
			KeptPath   *file = hash_search(files, &(Inode) {status.st_dev, status.st_ino}, HASH_ENTER, &is_known);

			if (!is_known)
				*file = (KeptPath) {file->inode, list_length(kept), is_link};
			else if (file->is_link && !is_link)
			{
				lfirst(list_nth_cell(kept, file->index)) = path;
				file->is_link = false;
			}
		}
		if (!is_known)
			kept = lappend(kept, path);
	}
	hash_destroy(files);
	return kept;
}
