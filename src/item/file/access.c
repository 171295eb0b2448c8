/*
 * access.c
 *		Who may reach the server's files, and holding one open across chunks.
 *
 * The server's transient files close at commit, and its virtual ones may be
 * reopened by name, which could then be another file's.  So these are plain
 * descriptors.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"

#include "base/json.h"
#include "item/file/access.h"
#include "query/template.h"

#define CHECKSUM_BLOCK_BYTES (64 * 1024)

static void
check_privilege(FileUse use)
{
	Oid			needed = use == FILE_READ ? ROLE_PG_READ_SERVER_FILES : ROLE_PG_WRITE_SERVER_FILES;

	if (!has_privs_of_role(GetUserId(), needed))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 use == FILE_READ ? errmsg("permission denied to read a file on the server") :
				 errmsg("permission denied to write a file on the server"),
				 errdetail("The job runs as \"%s\", which lacks the privileges of the \"%s\" role.",
						   GetUserNameFromId(GetUserId(), false), GetUserNameFromId(needed, false))));
}

char *
permitted_path(Jsonb *definition, const ItemEnvironment *environment, FileUse use)
{
	char	   *path = json_required_text(definition, "path");

	if (environment->checking)
	{
		template_check(path, environment->params);
		if (path[0] == '{')
			return path;
	}
	else
	{
		check_privilege(use);
		path = template_expand_path(path, environment->params, false);
	}

	/* A relative path would lead into the data directory. */
	if (!is_absolute_path(path))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("path \"%s\" is not absolute", path),
				 errhint("Give the file's full path on the database server.")));
	return path;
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
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not stat file \"%s\": %m", file->path)));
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
			ereport(ERROR,
					(errcode_for_file_access(),
					 errmsg("could not read file \"%s\": %m", file->path)));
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
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not stat file \"%s\": %m", path)));
	return false;
}

int
compare_paths(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}
