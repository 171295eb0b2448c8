/*
 * file_progress.h
 *		What is stored of how far files have been read.
 */
#ifndef STRIDE_REPOSITORY_FILE_PROGRESS_H
#define STRIDE_REPOSITORY_FILE_PROGRESS_H

#include "datatype/timestamp.h"

#include "repository/partitions.h"

/* How far an incremental step has come in one file. */
typedef struct LoadedFile
{
	const char *path;
	int64		next_line;		/* 0 if it has not been begun */
	uint32		checksum;		/* of the lines before that */
	bool		is_complete;
	int64		size;
	TimestampTz modified;		/* or when its status had last changed, if it was compared since */
	int64		identity;		/* the same under any name; 0 if it is not known */
	TimestampTz loaded_at;
} LoadedFile;

/* An array, with an entry for each path. */
extern LoadedFile *loaded_files_find(int64 mark_id, List *paths);

/* Returns false, and stores nothing, if the file is no longer at "earlier_line". */
extern bool loaded_file_advance(int64 job_id, int64 mark_id, const LoadedFile *file, int64 earlier_line);

/* Stores just the size, the time and the identity. */
extern void loaded_file_note_copy(int64 mark_id, const LoadedFile *file);

/* Takes what is stored for these paths from the step's marks that have other parameters.  False if nothing is. */
extern bool loaded_files_take_over(int64 mark_id, List *paths);

/* Stores for each of these files what is stored under another of its names, if that is further on.  False if none is. */
extern bool loaded_files_follow_renames(int64 mark_id, const LoadedFile *files, int count);

/* The Partitions of a step's latest work, complete ones too, each with its bounds and last checkpoint. */
extern List *parts_of_latest_work(int64 instance_id, const char *step_name);

#endif							/* STRIDE_REPOSITORY_FILE_PROGRESS_H */
