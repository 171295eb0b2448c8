/*
 * open_file.c
 *		A file or large object that stays open across chunks.
 *
 * The server's transient files close at commit, and its virtual ones may be
 * reopened by name, which could then be another file's.  So these are plain
 * descriptors.  A large object is opened anew for each read, by the server's
 * own functions, which check the role's right to it.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "catalog/pg_largeobject.h"
#include "libpq/libpq-fs.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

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
	if (!OidIsValid(file->object))
	{
		close(file->fd);
		ReleaseExternalFD();
	}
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

static Oid
large_object_of(const char *path)
{
	const char *digits = strchr(path, ':') + 1;
	char	   *end;
	uint64		number = strtou64(digits, &end, 10);

	if (!isdigit((unsigned char) digits[0]) || *end != '\0' || number == InvalidOid || number > OID_MAX)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("path \"%s\" does not name a large object", path),
				 errhint("Put the object's OID after the colon, as in lo:16385.")));
	return (Oid) number;
}

static FileStatus
large_object_status(Oid object)
{
	Datum		descriptor = DirectFunctionCall2(be_lo_open, ObjectIdGetDatum(object), Int32GetDatum(INV_READ));
	Datum		size = DirectFunctionCall3(be_lo_lseek64, descriptor, Int64GetDatum(0), Int32GetDatum(SEEK_END));

	DirectFunctionCall1(be_lo_close, descriptor);
	return (FileStatus) {DatumGetInt64(size)};
}

static int
read_large_object(Oid object, char *buffer, int size, int64 offset)
{
	bytea	   *bytes = DatumGetByteaP(DirectFunctionCall3(be_lo_get_fragment, ObjectIdGetDatum(object),
														   Int64GetDatum(offset), Int32GetDatum(size)));

	size = (int) VARSIZE(bytes) - VARHDRSZ;
	memcpy(buffer, VARDATA(bytes), size);
	pfree(bytes);
	return size;
}

static struct stat
stat_open_file(const OpenFile *file)
{
	struct stat status;

	if (fstat(file->fd, &status) != 0)
		report_file_failure("stat", file->path);
	return status;
}

void
file_open(OpenFile *file, const char *path, int flags)
{
	char	   *name = MemoryContextStrdup(file->context, path);

	file_close(file);
	file->object = names_large_object(name) ? large_object_of(name) : InvalidOid;
	if (OidIsValid(file->object))
	{
		file->path = name;
		return;
	}

	/* Without O_NONBLOCK, opening a named pipe would wait for its other end. */
	file->fd = BasicOpenFile(name, flags | O_NONBLOCK | O_CLOEXEC | PG_BINARY);
	if (file->fd < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not open file \"%s\": %m", name),
				 errhint("The file is opened on the database server, by the user that the server runs as.")));
	ReserveExternalFD();
	file->path = name;
	if (!S_ISREG(stat_open_file(file).st_mode))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a regular file", name)));
}

TimestampTz
timespec_to_timestamptz(struct timespec time)
{
	return time_t_to_timestamptz(time.tv_sec) + time.tv_nsec / 1000;
}

static FileStatus
status_from_stat(struct stat status)
{
	return (FileStatus) {status.st_size, timespec_to_timestamptz(status.st_mtim)};
}

FileStatus
file_status(const OpenFile *file)
{
	return OidIsValid(file->object) ? large_object_status(file->object) : status_from_stat(stat_open_file(file));
}

bool
path_status(const char *path, FileStatus *status)
{
	struct stat found;

	if (names_large_object(path))
	{
		if (!LargeObjectExists(large_object_of(path)))
			return false;
		*status = large_object_status(large_object_of(path));
		return true;
	}
	if (stat(path, &found) == 0)
	{
		*status = status_from_stat(found);
		return true;
	}
	if (errno != ENOENT && errno != ENOTDIR)
		report_file_failure("stat", path);
	return false;
}

int
file_read(const OpenFile *file, char *buffer, int size, int64 offset)
{
	int			done = 0;

	CHECK_FOR_INTERRUPTS();
	if (OidIsValid(file->object))
		return read_large_object(file->object, buffer, size, offset);
	while (done < size)
	{
		ssize_t		count = pread(file->fd, buffer + done, size - done, offset + done);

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
	if (lstat(path, status ? status : &(struct stat) {0}) == 0)
		return true;
	if (errno != ENOENT && errno != ENOTDIR)
		report_file_failure("stat", path);
	return false;
}
