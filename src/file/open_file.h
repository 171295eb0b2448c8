/*
 * open_file.h
 *		A file that stays open across chunks.
 */
#ifndef STRIDE_FILE_OPEN_FILE_H
#define STRIDE_FILE_OPEN_FILE_H

#include <sys/stat.h>

#include "port/pg_crc32c.h"

#include "compat.h"

typedef struct OpenFile
{
	MemoryContext context;
	MemoryContextCallback cleanup;
	char	   *path;			/* NULL while closed */
	int			fd;
} OpenFile;

/* A closed file.  If open when the current memory context goes, it is closed. */
extern OpenFile *file_create(void);

/* Closes what was open before.  Only regular files are accepted. */
extern void file_open(OpenFile *file, const char *path, int flags);
extern void file_close(OpenFile *file);
extern struct stat file_status(const OpenFile *file);

/* Returns less than "size" only at the end of the file. */
extern int	file_read(const OpenFile *file, char *buffer, int size, int64 offset);

/* Adds a stretch of the file to a checksum; false if the file ends too soon. */
extern bool file_checksum(const OpenFile *file, int64 from, int64 to, pg_crc32c *checksum);

/* A symbolic link counts, wherever it points. */
extern bool path_exists(const char *path, struct stat *status);

/* Raises "could not <verb> file", for the failure in errno. */
pg_noreturn extern void report_file_failure(const char *verb, const char *path);

#endif							/* STRIDE_FILE_OPEN_FILE_H */
