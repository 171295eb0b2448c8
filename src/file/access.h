/*
 * access.h
 *		Who may reach the server's files, and by which paths.
 */
#ifndef STRIDE_FILE_ACCESS_H
#define STRIDE_FILE_ACCESS_H

#include "reader/reader.h"

/* For one reader or one writer. */
#define MAX_FILES 99999

typedef enum FileUse
{
	FILE_READ,
	FILE_WRITE
} FileUse;

/*
 * Checks the privilege, and returns the "path" argument with its parameters
 * filled in.  While a definition is being checked, only checks the argument.
 */
extern char *permitted_path(Jsonb *definition, const ItemEnvironment *environment, FileUse use);

/* For list_sort(). */
extern int	compare_paths(const ListCell *a, const ListCell *b);

#endif							/* STRIDE_FILE_ACCESS_H */
