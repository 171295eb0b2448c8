/*
 * open_file.h
 *		A file or large object that stays open across chunks.
 */
#ifndef STRIDE_FILE_OPEN_FILE_H
#define STRIDE_FILE_OPEN_FILE_H

#include <sys/stat.h>

#include "datatype/timestamp.h"
#include "port/pg_crc32c.h"

#include "compat.h"

typedef struct OpenFile
{
	MemoryContext context;
	MemoryContextCallback cleanup;
	char	   *path;			/* NULL while closed */
	int			fd;
	Oid			object;			/* InvalidOid for a file */
} OpenFile;

typedef struct FileStatus
{
	int64		size;
	TimestampTz modified;		/* 0 for a large object */
} FileStatus;

static inline bool
status_is_same(FileStatus a, FileStatus b)
{
	return a.size == b.size && a.modified == b.modified;
}

/* As in "lo:16385". */
static inline bool
names_large_object(const char *path)
{
	return strncmp(path, "lo:", 3) == 0;
}

/* A closed file.  If open when the current memory context goes, it is closed. */
extern OpenFile *file_create(void);

/* Closes what was open before.  Only regular files are accepted. */
extern void file_open(OpenFile *file, const char *path, int flags);
extern void file_close(OpenFile *file);
extern FileStatus file_status(const OpenFile *file);

/* Of what the path now leads to; false if that is nothing. */
extern bool path_status(const char *path, FileStatus *status);
extern TimestampTz timespec_to_timestamptz(struct timespec time);

/* Returns less than "size" only at the end of the file. */
extern int	file_read(const OpenFile *file, char *buffer, int size, int64 offset);

/* Adds a stretch of the file to a checksum; false if the file ends too soon. */
extern bool file_checksum(const OpenFile *file, int64 from, int64 to, pg_crc32c *checksum);

/* A symbolic link counts, wherever it points.  "status" may be NULL. */
extern bool path_exists(const char *path, struct stat *status);

/* Raises "could not <verb> file", for the failure in errno. */
pg_noreturn extern void report_file_failure(const char *verb, const char *path);

#endif							/* STRIDE_FILE_OPEN_FILE_H */
