/*
 * open_file.c
 *		A file that stays open across chunks.
 *
 * The server's transient files close at commit, and its virtual ones may be
 * reopened by name, which could then be another file's.  So these are plain
 * descriptors.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "file/open_file.h"

#define CHECKSUM_BLOCK_BYTES (64 * 1024)

void
report_file_failure(const char *verb, const char *path)
{
	ereport(ERROR,
			(errcode_for_file_access(),
			 errmsg("could not %s file \"%s\": %m", verb, path)));
}

void
file_close(OpenFile *file)
{
	if (file->path == NULL)
		return;
	close(file->fd);
	ReleaseExternalFD();
	pfree(file->path);
	file->path = NULL;
}

static void
close_at_reset(void *file)
{
	file_close(file);
}

OpenFile *
file_create(void)
{
	OpenFile   *file = palloc0(sizeof(OpenFile));

	file->context = CurrentMemoryContext;
	file->cleanup.func = close_at_reset;
	file->cleanup.arg = file;
	MemoryContextRegisterResetCallback(file->context, &file->cleanup);
	return file;
}

void
file_open(OpenFile *file, const char *path, int flags)
{
	char	   *name = MemoryContextStrdup(file->context, path);

	file_close(file);

	/* Without O_NONBLOCK, opening a named pipe would wait for its other end. */
	file->fd = BasicOpenFile(name, flags | O_NONBLOCK | O_CLOEXEC | PG_BINARY);
	if (file->fd < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not open file \"%s\": %m", name),
				 errhint("The file is opened on the database server, by the user that the server runs as.")));
	ReserveExternalFD();
	file->path = name;
	if (!S_ISREG(file_status(file).st_mode))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a regular file", name)));
}

struct stat
file_status(const OpenFile *file)
{
	struct stat status;

	if (fstat(file->fd, &status) != 0)
		report_file_failure("stat", file->path);
	return status;
}

int
file_read(const OpenFile *file, char *buffer, int size, int64 offset)
{
	int			done = 0;

	while (done < size)
	{
		ssize_t		count;

		CHECK_FOR_INTERRUPTS();
		count = pread(file->fd, buffer + done, size - done, offset + done);
		if (count == 0)
			break;
		if (count > 0)
			done += (int) count;
		else if (errno != EINTR)
			report_file_failure("read", file->path);
	}
	return done;
}

bool
file_checksum(const OpenFile *file, int64 from, int64 to, pg_crc32c *checksum)
{
	char	   *block = palloc(CHECKSUM_BLOCK_BYTES);
	int			count;

	while ((count = file_read(file, block, (int) Min(to - from, CHECKSUM_BLOCK_BYTES), from)) > 0)
	{
		COMP_CRC32C(*checksum, block, count);
		from += count;
	}
	pfree(block);
	return from == to;
}

bool
path_exists(const char *path, struct stat *status)
{
	if (lstat(path, status) == 0)
		return true;
	if (errno != ENOENT && errno != ENOTDIR)
		report_file_failure("stat", path);
	return false;
}
