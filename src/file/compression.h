/*
 * compression.h
 *		gzip and zstd, through zlib and libzstd.
 */
#ifndef STRIDE_FILE_COMPRESSION_H
#define STRIDE_FILE_COMPRESSION_H

#include "lib/stringinfo.h"

typedef enum Compression
{
	COMPRESSION_NONE,
	COMPRESSION_GZIP,
	COMPRESSION_ZSTD
} Compression;

/* What the "compression" argument names or, if that is NULL, the path's suffix. */
extern Compression choose_compression(const char *option, const char *path);

/* The length of a path without a suffix such as ".gz". */
extern int	length_without_compression(const char *path);

/* Bytes that are yet to be taken, or room that is yet to be filled. */
typedef struct Span
{
	char	   *data;
	size_t		size;
} Span;

static inline void
span_move(Span *span, size_t bytes)
{
	span->data += bytes;
	span->size -= bytes;
}

/* The libraries' state, which is freed with the current memory context. */
typedef struct Codec Codec;

extern Codec *codec_create(void);

/* Prepares for the start of a file. */
extern void decompress_begin(Codec *codec, Compression compression);

/*
 * Moves both spans on, and returns whether the file may end here.  Damage is
 * an error that names "path".
 */
extern bool decompress_some(Codec *codec, Span *input, Span *output, const char *path);

/*
 * Replaces the contents of "output" by a whole gzip member or zstd frame.  A
 * file is a series of those, so it can be cut back to the end of any.
 */
extern void compress_whole(Codec *codec, Compression compression, const char *data, int size, StringInfo output);

#endif							/* STRIDE_FILE_COMPRESSION_H */
