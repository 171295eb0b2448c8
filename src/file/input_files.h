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

/* An object that holds a file's "path" and "size", and tells it from a changed one. */
extern Jsonb *take_fingerprint(const OpenFile *file);
extern void open_fingerprinted(OpenFile *file, Jsonb *fingerprint);

/* Cheap enough for every chunk. */
extern void check_unmodified(const OpenFile *file, Jsonb *fingerprint);

#endif							/* STRIDE_FILE_INPUT_FILES_H */
