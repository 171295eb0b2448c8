/*
 * byte_source.h
 *		The text of a file or large object: decompressed, and like ASCII.
 */
#ifndef STRIDE_FILE_BYTE_SOURCE_H
#define STRIDE_FILE_BYTE_SOURCE_H

#include "file/encoding.h"
#include "file/open_file.h"

/* A block of one stage's output, of which "rest" has yet to be taken. */
typedef struct Stage
{
	char	   *block;
	Span		rest;
} Stage;

typedef struct ByteSource
{
	OpenFile   *file;
	Encoding   *encoding;
	const char *compression_option;
	Compression compression;	/* of the open file */
	Codec	   *codec;

	/* These are for a file that is not direct. */
	int64		offset;			/* in its text; PG_INT64_MAX if unknown */
	int64		stored_offset;
	Stage		stored;
	Stage		decompressed;
	Stage		transcoded;
	bool		may_end;		/* as the decompressor last said */
} ByteSource;

extern void source_init(ByteSource *source, Encoding *encoding, const char *compression_option);
extern void source_open(ByteSource *source, const char *path);

/* Is the text what is stored?  If not, going back in it means starting over. */
static inline bool
source_is_direct(const ByteSource *source)
{
	return source->compression == COMPRESSION_NONE && !source->encoding->uses_iconv;
}

/* Returns less than "size" only at the end of the text. */
extern int	source_read(ByteSource *source, char *buffer, int size, int64 offset);

/* Of the text.  Unless it is direct, this reads to its end. */
extern int64 source_size(ByteSource *source);

#endif							/* STRIDE_FILE_BYTE_SOURCE_H */
