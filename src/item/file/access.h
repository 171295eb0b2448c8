/*
 * access.h
 *		Who may reach the server's files, and holding one open across chunks.
 */
#ifndef STRIDE_ACCESS_H
#define STRIDE_ACCESS_H

#include <sys/stat.h>

#include "port/pg_crc32c.h"

#include "item/reader.h"

/* For one reader or one writer. */
#define MAX_FILES 99999

typedef enum FileUse
{
	FILE_READ,
	FILE_WRITE
} FileUse;

/*
 * Checks the privilege, and returns the "path" argument with its parameters
 * filled in.  While a definition is being checked, only checks the argument.
 */
extern char *permitted_path(Jsonb *definition, const ItemEnvironment *environment, FileUse use);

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

/* For list_sort(). */
extern int	compare_paths(const ListCell *a, const ListCell *b);

#endif							/* STRIDE_ACCESS_H */
