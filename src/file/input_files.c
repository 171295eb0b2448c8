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
#include "file/decoder.h"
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
	Decoder		decoder;

	if (pg_verifymbstr(path, length, true))
		return;
	decoder_init(&decoder, GetDatabaseEncoding());
	ereport(ERROR,
			(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			 errmsg("name of file \"%s\" is not valid in encoding \"%s\"",
					decode_for_display(&decoder, path, length), GetDatabaseEncodingName()),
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
	struct stat status;
	List	   *paths = path_exists(path, &status) ? list_make1(pstrdup(path)) : match_pattern(pattern);

	if (paths == NIL && !missing_ok)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FILE),
				 strpbrk(path, "*?[") ? errmsg("no file matches \"%s\"", path) :
				 errmsg("file \"%s\" does not exist", path),
				 errhint("The path is looked up on the database server.  "
						 "If there may be nothing to read, set missing_ok => true.")));
	return paths;
}

static TimestampTz
modification_time(const struct stat *status)
{
	return time_t_to_timestamptz(status->st_mtim.tv_sec) + status->st_mtim.tv_nsec / 1000;
}

static int64
sample_checksum(const OpenFile *file, int64 size)
{
	pg_crc32c	checksum;
	int64		head = Min(size, SAMPLE_BYTES);

	INIT_CRC32C(checksum);
	(void) file_checksum(file, 0, head, &checksum);
	(void) file_checksum(file, Max(head, size - SAMPLE_BYTES), size, &checksum);
	return checksum;
}

Jsonb *
take_fingerprint(const OpenFile *file)
{
	struct stat status = file_status(file);
	JsonBuilder fingerprint;

	json_begin(&fingerprint);
	json_put_text(&fingerprint, "path", file->path);
	json_put_int(&fingerprint, "size", status.st_size);
	json_put_int(&fingerprint, "modified", modification_time(&status));
	json_put_int(&fingerprint, "sample", sample_checksum(file, status.st_size));
	return json_finish(&fingerprint);
}

pg_noreturn static void
report_changed(const char *path, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
			 errmsg("file \"%s\" has changed since the step began", path),
			 errdetail("%s", detail),
			 errhint("Put the file back, with its modification time, and restart the job; or close "
					 "this instance with stride.abandon_job() and begin another.")));
}

void
check_unmodified(const OpenFile *file, Jsonb *fingerprint)
{
	struct stat status = file_status(file);
	int64		size = json_int(fingerprint, "size", -1);
	TimestampTz modified = json_int(fingerprint, "modified", 0);

	if (status.st_size != size || modification_time(&status) != modified)
		report_changed(file->path,
					   psprintf("It had %lld bytes and was modified at %s; it has %lld and was modified at %s.",
								(long long) size, pstrdup(timestamptz_to_str(modified)),
								(long long) status.st_size,
								pstrdup(timestamptz_to_str(modification_time(&status)))));
}

void
open_fingerprinted(OpenFile *file, Jsonb *fingerprint)
{
	const char *path = json_required_text(fingerprint, "path");
	struct stat status;

	if (!path_exists(path, &status))
		report_changed(path, "It no longer exists.");
	file_open(file, path, O_RDONLY);
	check_unmodified(file, fingerprint);
	if (sample_checksum(file, json_int(fingerprint, "size", 0)) != json_int(fingerprint, "sample", -1))
		report_changed(path, "It has the same size and modification time, but other contents.");
}
