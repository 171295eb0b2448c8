/*
 * file_identity.h
 *		Knowing a file under another name.
 */
#ifndef STRIDE_FILE_FILE_IDENTITY_H
#define STRIDE_FILE_FILE_IDENTITY_H

#include "nodes/pg_list.h"

/* A number that stays with a file when it is renamed, and that no later file gets.  0 if there is none. */
extern int64 path_identity(const char *path);

/* Of the paths that lead to one file, keeps the first that is no symbolic link, or else the first. */
extern List *one_path_per_file(List *paths);

#endif							/* STRIDE_FILE_FILE_IDENTITY_H */
