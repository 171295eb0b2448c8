/*
 * input_files.c
 *		Finding the files that a path names, and noticing that one has changed.
 */
#include "postgres.h"

#include <fcntl.h>
#include <glob.h>

#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "file/access.h"
#include "file/encoding.h"
#include "file/input_files.h"
#include "pg_stride.h"

/* So much of each end is summed, against a change that kept the size and time. */
#define SAMPLE_BYTES (256 * 1024)

static int	glob_errno;

/* A directory that cannot be listed must not pass for an empty one. */
static int
note_glob_error(const char *path, int error)
{
	glob_errno = error;
	return error != ENOENT && error != ENOTDIR;
}

/* The name is stored as text, and one invalid byte would keep a dump from being restored. */
static void
check_name_is_text(const char *path)
{
	int			length = (int) strlen(path);

	if (pg_verifymbstr(path, length, true))
		return;
	ereport(ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 errmsg("name of file \"%s\" is not valid in encoding \"%s\"",
					decode_for_display(encoding_open(GetDatabaseEncodingName()), path, length),
					GetDatabaseEncodingName()),
			 errhint("Rename the file, and restart the job.")));
}

static List *
match_pattern(const char *pattern)
{
	List	   *paths = NIL;
	glob_t		matches = {0};
	int			result = glob(pattern, GLOB_NOSORT | GLOB_MARK, note_glob_error, &matches);

	for (size_t i = 0; result == 0 && i < matches.gl_pathc && list_length(paths) <= MAX_FILES; i++)
	{
		const char *path = matches.gl_pathv[i];

		/* GLOB_MARK has put a slash after each directory. */
		if (path[strlen(path) - 1] != '/')
			paths = lappend(paths, pstrdup(path));
	}
	globfree(&matches);
	errno = result == GLOB_NOSPACE ? ENOMEM : glob_errno;
	if (result != 0 && result != GLOB_NOMATCH)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not list the files that match \"%s\": %m", pattern)));
	if (list_length(paths) > MAX_FILES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("more than %d files match \"%s\"", MAX_FILES, pattern),
				 errhint("Use a narrower pattern, or a partitioner that gives each partition its own.")));
	foreach_ptr(char, path, paths)
		check_name_is_text(path);
	list_sort(paths, compare_paths);
	return paths;
}

List *
find_input_files(const char *path, const char *pattern, bool missing_ok)
{
	FileStatus	status;
	List	   *paths = NIL;

	if (path_status(path, &status))
		paths = list_make1(pstrdup(path));
	else if (!names_large_object(path))
		paths = match_pattern(pattern);
	else if (!missing_ok)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("large object \"%s\" does not exist", path)));

	if (paths == NIL && !missing_ok)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FILE),
				 strpbrk(path, "*?[") ? errmsg("no file matches \"%s\"", path) :
				 errmsg("file \"%s\" does not exist", path),
				 errhint("The path is looked up on the database server.  "
						 "If there may be nothing to read, set missing_ok => true.")));
	return paths;
}

/* A large object has no time of change, so all of it is summed. */
static int64
sample_checksum(const OpenFile *file, int64 size)
{
	pg_crc32c	checksum;
	int64		head = OidIsValid(file->object) ? size : Min(size, SAMPLE_BYTES);

	INIT_CRC32C(checksum);
	(void) file_checksum(file, 0, head, &checksum);
	(void) file_checksum(file, Max(head, size - SAMPLE_BYTES), size, &checksum);
	return checksum;
}

Jsonb *
take_fingerprint(const OpenFile *file, FileStatus status)
{
	JsonBuilder fingerprint;

	json_begin(&fingerprint);
	json_put_text(&fingerprint, "path", file->path);
	json_put_int(&fingerprint, "size", status.size);
	json_put_int(&fingerprint, "modified", status.modified);
	json_put_int(&fingerprint, "sample", sample_checksum(file, status.size));
	return json_finish(&fingerprint);
}

static char *
describe_statuses(FileStatus earlier, FileStatus now)
{
	if (earlier.modified == now.modified)
		return psprintf("It had %lld bytes, and has %lld.", (long long) earlier.size, (long long) now.size);
	return psprintf("It had %lld bytes and was modified at %s; it has %lld and was modified at %s.",
					(long long) earlier.size, pstrdup(timestamptz_to_str(earlier.modified)),
					(long long) now.size, pstrdup(timestamptz_to_str(now.modified)));
}

const char *
describe_change(const OpenFile *file, FileStatus status, Jsonb *fingerprint)
{
	FileStatus	earlier = {json_int(fingerprint, "size", -1), json_int(fingerprint, "modified", 0)};

	if (!status_is_same(earlier, status))
		return describe_statuses(earlier, status);
	if (sample_checksum(file, status.size) != json_int(fingerprint, "sample", -1))
		return "It has the same size and modification time, but other contents.";
	return NULL;
}

void
report_changed(const char *path, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
			 errmsg("file \"%s\" has changed since the step began", path),
			 errdetail("%s", detail),
			 errhint("Put back what had been read of it, and restart the job; or close this instance "
					 "with stride.abandon_job() and begin another.")));
}

void
check_unmodified(const char *path, FileStatus earlier, FileStatus now)
{
	if (!status_is_same(earlier, now))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("file \"%s\" changed while it was being read", path),
				 errdetail("%s", describe_statuses(earlier, now)),
				 errhint("Restart the job once the file is complete.")));
}
