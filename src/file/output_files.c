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

/* Where a number goes in the name: before the suffixes of the format and of the compression. */
static int
stem_length(const OutputFiles *output)
{
	const char *name = last_dir_separator(output->path) + 1;
	const char *end = output->path + (output->compression == COMPRESSION_NONE ? strlen(output->path) :
									  length_without_compression(output->path));

	for (const char *dot = end - 1; dot > name; dot--)
		if (*dot == '.')
			return (int) (dot - output->path);
	return (int) (end - output->path);
}

static char *
tagged_path(const OutputFiles *output, const char *tag, int number)
{
	int			stem = stem_length(output);

	return psprintf("%.*s%s%s%s", stem, output->path, tag, output->is_numbered ? psprintf(".%05d", number) : "",
					output->path + stem);
}

static char *
final_path(const OutputFiles *output, int number)
{
	return tagged_path(output, "", number);
}

/* Not the final name, which would pass for complete, and which the next instance might overwrite. */
static char *
abandoned_path(const OutputFiles *output, int number)
{
	return tagged_path(output, psprintf(".abandoned-%08x", output->token), number);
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
	return !path_exists(partial_path(output, number), NULL);
}

static void
remove_if_exists(const char *path)
{
	if (unlink(path) != 0 && errno != ENOENT)
		report_file_failure("remove", path);
}

static void
rename_file(const char *from, const char *to)
{
	if (rename(from, to) != 0)
		report_file_failure("rename", from);
}

static char *
directory_of(const OutputFiles *output)
{
	char	   *directory = pstrdup(output->path);

	get_parent_directory(directory);
	return directory;
}

static void
sync_directory(const OutputFiles *output)
{
	(void) fsync_fname_ext(directory_of(output), true, false, ERROR);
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
		remove_if_exists(partial_path(output, number));
}

/* If the transaction that abandoned the instance has rolled back, the files that it renamed must be hidden again. */
static void
take_back_abandoned(const OutputFiles *output, int number)
{
	if (!is_published(output, number) || !path_exists(abandoned_path(output, number), NULL))
		return;
	rename_file(abandoned_path(output, number), partial_path(output, number));
	sync_directory(output);
}

/* The numbers past ours of which a file exists, hidden or final.  They need not follow one another. */
static List *
surplus_numbers(const OutputFiles *output, bool are_hidden)
{
	const char *directory = directory_of(output);
	size_t		skipped = stem_length(output) - (last_dir_separator(output->path) + 1 - output->path) + 1 + are_hidden;
	List	   *numbers = NIL;
	DIR		   *listing;
	struct dirent *entry;

	if (!output->is_numbered)
		return output->position.number == 0 ? list_make1_int(1) : NIL;
	listing = AllocateDir(directory);
	while ((entry = ReadDir(listing, directory)) != NULL)
	{
		int			number = strlen(entry->d_name) > skipped ?
			(int) Min(strtoul(entry->d_name + skipped, NULL, 10), MAX_FILES) : 0;

		if (number > output->position.number &&
			strcmp(last_dir_separator((are_hidden ? partial_path : final_path) (output, number)) + 1,
				   entry->d_name) == 0)
			numbers = lappend_int(numbers, number);
	}
	FreeDir(listing);
	return numbers;
}

/* Hidden ones are from chunks that were undone, and final ones from the output that we replace. */
static void
remove_surplus(const OutputFiles *output, bool are_hidden)
{
	ListCell   *cell;

	foreach(cell, surplus_numbers(output, are_hidden))
	{
		if (!are_hidden)
			(void) check_destination(output, lfirst_int(cell));
		remove_if_exists((are_hidden ? partial_path : final_path) (output, lfirst_int(cell)));
	}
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

		take_back_abandoned(output, number);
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

bool
output_exists(const OutputFiles *output)
{
	return !is_published(output, 1) || path_exists(final_path(output, 1), NULL);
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

static void
write_piece(OutputFiles *output, const char *data, int size)
{
	OutputPosition *position = &output->position;

	if (output->compression != COMPRESSION_NONE)
	{
		compress_whole(output->codec, output->compression, data, size, &output->compressed);
		data = output->compressed.data;
		size = output->compressed.len;
	}

	/* The file got its final name just before a crash, and the restart has found more items, so hide it again. */
	if (output->file->path == NULL)
	{
		rename_file(final_path(output, position->number), partial_path(output, position->number));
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
output_append(OutputFiles *output, const char *data, int size)
{
	if (size > 0)
		write_piece(output, data, size);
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
		remove_if_exists(partial);
		return;
	}
	(void) check_destination(output, number);
	rename_file(partial, final);
}

void
output_publish(OutputFiles *output, const char *ending, int size)
{
	OutputPosition position = output->position;

	if (output->file->path != NULL)
	{
		/* Even an empty archive has a frame. */
		if (size > 0 || position.size == 0)
			write_piece(output, ending, size);
		output_sync(output);
	}
	remove_surplus(output, true);
	remove_surplus(output, false);
	for (int number = 1; number <= position.number; number++)
		if (!is_published(output, number))
			publish_file(output, number);
	sync_directory(output);
	file_close(output->file);
	output->position = position;
}

/* The hidden file may hold more than was committed. */
static void
cut_to_position(OutputFiles *output)
{
	const char *path = partial_path(output, output->position.number);
	struct stat status;

	if (!path_exists(path, &status) || status.st_size <= output->position.size)
		return;
	open_partial(output, 0);
	output_sync(output);
	file_close(output->file);
}

void
output_abandon(OutputFiles *output, OutputPosition position)
{
	List	   *kept = NIL;

	output->position = position;
	for (int number = 1; number <= position.number; number++)
	{
		const char *path = abandoned_path(output, number);

		take_back_abandoned(output, number);
		drop_second_name(output, number);
		if (is_published(output, number))
			continue;
		if (number == position.number)
			cut_to_position(output);
		if (path_exists(path, NULL))
			ereport(ERROR,
					(errcode(ERRCODE_DUPLICATE_FILE),
					 errmsg("file \"%s\" already exists", path),
					 errhint("The output is still in \"%s\".", partial_path(output, number))));
		rename_file(partial_path(output, number), path);
		kept = lappend(kept, unconstify(char *, path));
	}
	remove_surplus(output, true);
	sync_directory(output);
	if (kept != NIL)
		ereport(NOTICE,
				(list_length(kept) == 1 ?
				 errmsg("output that was committed is in file \"%s\"", (char *) linitial(kept)) :
				 errmsg("output that was committed is in files \"%s\" to \"%s\"",
						(char *) linitial(kept), (char *) llast(kept))));
}
