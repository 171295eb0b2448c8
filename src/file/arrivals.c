/*
 * arrivals.c
 *		Reading each file once, over all the runs of a step.
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/json.h"
#include "file/arrivals.h"
#include "file/file_identity.h"
#include "pg_stride.h"
#include "query/template.h"
#include "repository/file_progress.h"
#include "repository/marks.h"

/* A run waits this long for a file to reach min_age, rather than leave it to the next. */
#define MAX_WAIT_MS 2000

int64
arrivals_mark(Jsonb *definition, const ItemEnvironment *environment)
{
	JsonBuilder params;

	json_begin(&params);
	foreach_ptr(char, name, template_names(json_required_text(definition, "path")))
		json_put_text(&params, name, bindings_param_text(environment->params, name));
	return mark_ensure(environment->job_id, environment->step_name, json_finish(&params));
}

/* A copying program may set mtime, but not ctime.  A large object has neither, and counts as changed just now. */
static TimestampTz
last_change(const char *path)
{
	struct stat status;

	return !names_large_object(path) && stat(path, &status) == 0 ? timespec_to_timestamptz(status.st_ctim) : GetCurrentTimestamp();
}

/*
 * Refuses a loaded file whose text has changed, as when its writer had only
 * paused.  Another time alone is accepted: after a failover the file is a copy.
 */
static void
check_loaded_file(FileReader *reader, int64 mark_id, LoadedFile *file)
{
	RecordStream *stream = &reader->stream;
	TimestampTz changed = last_change(file->path);
	FileStatus	status;

	if (!path_status(file->path, &status) ||
		(status.size == file->size && (changed == file->modified || (status.modified == file->modified && changed < file->loaded_at))))
		return;
	file_reader_open_file(reader, file->path);
	stream_pass_lines(stream, PG_INT64_MAX);
	if (stream->next.line != file->next_line || stream->next.checksum != file->checksum)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("file \"%s\" has changed since it was loaded", file->path),
				 errdetail("It had %lld bytes, and has %lld.", (long long) file->size, (long long) status.size),
				 errhint("Put it back as it was, or move it away.  To load all of it again, copy it to another name.")));
	file->size = reader->status.size;
	file->modified = changed;
	file->identity = path_identity(file->path);
	loaded_file_note_copy(mark_id, file);
}

/* Until the file reaches min_age; negative if it is gone.  This uses ctime, since a copying program may set mtime. */
static int64
milliseconds_to_age(const char *path, int64 min_age_ms)
{
	struct stat status;

	if (names_large_object(path))
		return 0;
	if (stat(path, &status) != 0)
		return errno == ENOENT ? -1 : 0;
	return TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
										   TimestampTzPlusMilliseconds(timespec_to_timestamptz(status.st_ctim),
																	   min_age_ms));
}

/*
 * Catches a writer that has paused.  Linux refuses a lease on such a file, but
 * tells only the file's owner.
 */
static bool
is_open_for_writing(const char *path)
{
	bool		is_open = false;
#ifdef F_SETLEASE
	int			fd = names_large_object(path) ? -1 : OpenTransientFile(path, O_RDONLY | O_NONBLOCK);

	if (fd < 0)
		return false;

	/* A writer that came during the lease would send SIGIO, which ends the process. */
	is_open = fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
	CloseTransientFile(fd);
#endif
	return is_open;
}

static void
wait_for_youngest(List *paths, int64 min_age_ms)
{
	int64		wait_ms = 0;
	TimestampTz end;

	foreach_ptr(char, path, paths)
	{
		int64		needed = milliseconds_to_age(path, min_age_ms);

		if (needed <= MAX_WAIT_MS)
			wait_ms = Max(wait_ms, needed);
	}
	end = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), wait_ms);
	while ((wait_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end)) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, wait_ms, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

List *
select_settled(const FileReader *reader, List *paths)
{
	List	   *settled = NIL;

	if (!reader->is_incremental)
		return paths;
	wait_for_youngest(paths, reader->min_age_ms);
	foreach_ptr(char, path, paths)
	{
		if (milliseconds_to_age(path, reader->min_age_ms) == 0 && !is_open_for_writing(path))
			settled = lappend(settled, path);
	}
	return settled;
}

static List *
pass_over_loaded(FileReader *reader, int64 mark_id, List *paths)
{
	LoadedFile *files = loaded_files_find(mark_id, paths);
	List	   *unloaded = NIL;

	for (int i = 0; i < list_length(paths); i++)
	{
		if (files[i].is_complete)
			check_loaded_file(reader, mark_id, &files[i]);
		else
			unloaded = lappend(unloaded, list_nth(paths, i));
	}
	return unloaded;
}

static bool
follow_renames(int64 mark_id, List *paths)
{
	LoadedFile *files = palloc(list_length(paths) * sizeof(LoadedFile));

	for (int i = 0; i < list_length(paths); i++)
		files[i] = (LoadedFile) {list_nth(paths, i), .identity = path_identity(list_nth(paths, i))};
	return loaded_files_follow_renames(mark_id, files, list_length(paths));
}

List *
select_unloaded(FileReader *reader, int64 mark_id, List *paths)
{
	List	   *unloaded = pass_over_loaded(reader, mark_id, one_path_per_file(paths));

	/* An earlier definition may have loaded some under a path with other parameters, and so under another mark. */
	if (unloaded != NIL && loaded_files_take_over(mark_id, unloaded))
		unloaded = pass_over_loaded(reader, mark_id, unloaded);
	if (unloaded != NIL && follow_renames(mark_id, unloaded))
		unloaded = pass_over_loaded(reader, mark_id, unloaded);
	return unloaded;
}
