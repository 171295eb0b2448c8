/*
 * input_files.h
 *		Finding the files that a path names, and noticing that one has changed.
 */
#ifndef STRIDE_FILE_INPUT_FILES_H
#define STRIDE_FILE_INPUT_FILES_H

#include "utils/jsonb.h"

#include "file/open_file.h"

/* The file called "path", or else those that match "pattern", in byte order. */
extern List *find_input_files(const char *path, const char *pattern, bool missing_ok);

/* An object that holds a file's "path", and tells it from a changed one. */
extern Jsonb *take_fingerprint(const OpenFile *file, FileStatus status);

/* A sentence that says how the file differs from its fingerprint, or NULL. */
extern const char *describe_change(const OpenFile *file, FileStatus status, Jsonb *fingerprint);
pg_noreturn extern void report_changed(const char *path, const char *detail);

/* For a file that is being read. */
extern void check_unmodified(const char *path, FileStatus earlier, FileStatus now);

#endif							/* STRIDE_FILE_INPUT_FILES_H */
