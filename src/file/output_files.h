/*
 * output_files.h
 *		A writer's files: hidden while they grow, and given their names at the end.
 */
#ifndef STRIDE_FILE_OUTPUT_FILES_H
#define STRIDE_FILE_OUTPUT_FILES_H

#include "file/compression.h"
#include "file/open_file.h"

typedef struct OutputPosition
{
	int			number;			/* of the last file, from 1; 0 before the first */
	int64		size;			/* of that file */
	pg_crc32c	checksum;		/* of all the files */
} OutputPosition;

typedef struct OutputFiles
{
	const char *path;
	bool		is_numbered;
	bool		may_overwrite;
	uint32		token;			/* tells our unfinished files from another step's */

	Compression compression;
	Codec	   *codec;
	StringInfoData compressed;

	OutputPosition position;
	OpenFile   *file;
	bool		needs_sync;
	bool		is_verified;	/* the files are known to hold what we wrote */
} OutputFiles;

/* Is there a first file, hidden or final? */
extern bool output_exists(const OutputFiles *output);

/* Cuts the files back to a position, or refuses if they no longer lead up to it. */
extern void output_seek(OutputFiles *output, OutputPosition position);

extern void output_begin_file(OutputFiles *output);
extern void output_append(OutputFiles *output, const char *data, int size);
extern void output_sync(OutputFiles *output);

/* Ends the last file with "ending", and gives each file its name.  May be repeated. */
extern void output_publish(OutputFiles *output, const char *ending, int size);

/* Gives what lies before a position a visible name, and removes the rest.  A seek takes that back. */
extern void output_abandon(OutputFiles *output, OutputPosition position);

#endif							/* STRIDE_FILE_OUTPUT_FILES_H */
