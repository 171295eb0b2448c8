/*
 * output_files.c
 *		A writer's files: hidden while they grow, and given their names at the end.
 *
 * No file gets its name before the step's last checkpoint is durable, since a
 * crash may take the position back into any of them.  A crash after that leaves
 * some named and some not; the checksum shows that the named ones are ours.
 *
 * The server's fsync_fname() is avoided, for its failure would be a PANIC.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "storage/fd.h"

#include "file/access.h"
#include "file/output_files.h"

/* As COPY makes them. */
#define FILE_MODE (S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH)

static char *
final_path(const OutputFiles *output, int number)
{
	const char *name = last_dir_separator(output->path) + 1;
	const char *extension = strrchr(name, '.');

	if (!output->is_numbered)
		return pstrdup(output->path);
	if (extension == NULL || extension == name)
		extension = name + strlen(name);
	return psprintf("%.*s.%05d%s", (int) (extension - output->path), output->path, number, extension);
}

/* The leading dot keeps it out of globs. */
static char *
partial_path(const OutputFiles *output, int number)
{
	const char *path = final_path(output, number);
	const char *name = last_dir_separator(path) + 1;

	return psprintf("%.*s.%s.%08x.partial", (int) (name - path), path, name, output->token);
}

static bool
is_published(const OutputFiles *output, int number)
{
	struct stat status;

	return !path_exists(partial_path(output, number), &status);
}

static bool
remove_if_exists(const char *path)
{
	if (unlink(path) == 0)
		return true;
	if (errno != ENOENT)
		report_file_failure("remove", path);
	return false;
}

static void
sync_directory(const OutputFiles *output)
{
	char	   *directory = pstrdup(output->path);

	get_parent_directory(directory);
	(void) fsync_fname_ext(directory, true, false, ERROR);
}

/* Refuses to take the place of what may not be replaced.  Returns the mode to give the file. */
static mode_t
check_destination(const OutputFiles *output, int number)
{
	const char *path = final_path(output, number);
	struct stat status;

	if (!path_exists(path, &status))
		return FILE_MODE;
	if (!S_ISREG(status.st_mode))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" exists and is not a regular file", path)));
	if (!output->may_overwrite)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_FILE),
				 errmsg("file \"%s\" already exists", path),
				 errhint("Move it away and restart the job, or set overwrite => true.")));
	return (status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO)) | S_IRUSR | S_IWUSR;
}

/* Opens the last file, and cuts it to the position. */
static void
open_partial(OutputFiles *output, int flags)
{
	OpenFile   *file = output->file;

	file_open(file, partial_path(output, output->position.number), O_WRONLY | O_NOFOLLOW | flags);
	if (flock(file->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
	{
		file_close(file);
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("file \"%s\" is being written by another writer",
						final_path(output, output->position.number)),
				 errhint("Give each writer its own path.")));
	}
	if (ftruncate(file->fd, output->position.size) != 0)
		report_file_failure("truncate", file->path);
	output->needs_sync = true;
}

/* A crash between the two steps of publish_file() leaves a file with both names. */
static void
drop_second_name(const OutputFiles *output, int number)
{
	struct stat partial;
	struct stat final;

	if (path_exists(partial_path(output, number), &partial) &&
		path_exists(final_path(output, number), &final) &&
		partial.st_dev == final.st_dev && partial.st_ino == final.st_ino)
		(void) remove_if_exists(partial_path(output, number));
}

static void
verify_files(OutputFiles *output)
{
	const OutputPosition *position = &output->position;
	pg_crc32c	checksum = 0;
	bool		is_whole = true;

	for (int number = 1; number <= position->number && is_whole; number++)
	{
		const char *path;
		struct stat status;

		drop_second_name(output, number);
		path = is_published(output, number) ? final_path(output, number) : partial_path(output, number);
		if (!path_exists(path, &status))
			report_unfit_checkpoint(psprintf("The unfinished file \"%s\" is gone.",
											 partial_path(output, number)));
		file_open(output->file, path, O_RDONLY);
		is_whole = file_checksum(output->file, 0, number < position->number ? status.st_size : position->size,
								 &checksum);
		file_close(output->file);
	}
	if (!is_whole || checksum != position->checksum)
		report_unfit_checkpoint(psprintf("What the step had written of \"%s\" has been changed.", output->path));
}

void
output_seek(OutputFiles *output, OutputPosition position)
{
	file_close(output->file);
	output->position = position;
	if (!output->is_verified)
		verify_files(output);
	output->is_verified = true;

	if (position.number == 0)
		(void) check_destination(output, 1);
	else if (!is_published(output, position.number))
		open_partial(output, 0);
}

void
output_begin_file(OutputFiles *output)
{
	mode_t		mode = check_destination(output, output->position.number + 1);

	if (output->position.number == MAX_FILES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("writer cannot make more than %d files", MAX_FILES),
				 errhint("Raise items_per_file.")));
	output_sync(output);
	output->position.number++;
	output->position.size = 0;
	open_partial(output, O_CREAT);

	/* Some file systems have no modes; the file is then as private as it can be. */
	(void) fchmod(output->file->fd, mode);
	sync_directory(output);
}

void
output_append(OutputFiles *output, const char *data, int size)
{
	OutputPosition *position = &output->position;

	/* It was published before a crash, and yet more items have turned up. */
	if (size > 0 && output->file->path == NULL)
	{
		if (rename(final_path(output, position->number), partial_path(output, position->number)) != 0)
			report_file_failure("rename", final_path(output, position->number));
		sync_directory(output);
		open_partial(output, 0);
	}
	while (size > 0)
	{
		ssize_t		count = pwrite(output->file->fd, data, size, position->size);

		if (count < 0 && errno == EINTR)
			continue;
		if (count == 0)
			errno = ENOSPC;
		if (count <= 0)
			report_file_failure("write to", output->file->path);
		COMP_CRC32C(position->checksum, data, count);
		position->size += count;
		data += count;
		size -= (int) count;
		output->needs_sync = true;
	}
}

void
output_sync(OutputFiles *output)
{
	if (output->file->path != NULL && output->needs_sync && pg_fdatasync(output->file->fd) != 0)
		report_file_failure("fsync", output->file->path);
	output->needs_sync = false;
}

/* Unlike rename(), link() cannot replace a file that has only just appeared. */
static void
publish_file(const OutputFiles *output, int number)
{
	const char *partial = partial_path(output, number);
	const char *final = final_path(output, number);

	if (link(partial, final) == 0)
	{
		(void) remove_if_exists(partial);
		return;
	}
	(void) check_destination(output, number);
	if (rename(partial, final) != 0)
		report_file_failure("rename", partial);
}

/* Files numbered past ours: from an attempt that was undone, or from the output that we replace. */
static void
remove_surplus(const OutputFiles *output)
{
	int			number = output->position.number + 1;

	while (remove_if_exists(partial_path(output, number)))
		number++;
	for (number = output->position.number + 1;; number++)
	{
		(void) check_destination(output, number);
		if (!remove_if_exists(final_path(output, number)))
			break;
	}
}

void
output_publish(OutputFiles *output, const char *ending, int size)
{
	OutputPosition position = output->position;

	if (output->file->path != NULL)
	{
		output_append(output, ending, size);
		output_sync(output);
	}
	if (output->is_numbered)
		remove_surplus(output);
	for (int number = 1; number <= position.number; number++)
		if (!is_published(output, number))
			publish_file(output, number);
	sync_directory(output);
	file_close(output->file);
	output->position = position;
}
