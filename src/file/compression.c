/*
 * compression.c
 *		gzip and zstd, through zlib and libzstd.
 */
#include "postgres.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/refusals.h"
#include "file/compression.h"

#define GZIP_WINDOW_BITS	(MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL	8

struct Codec
{
	MemoryContextCallback cleanup;
	Compression reading;
	z_stream	inflater;
	z_stream	deflater;
	ZSTD_DCtx  *zstd_in;
	ZSTD_CCtx  *zstd_out;
};

static const struct
{
	const char *suffix;
	Compression compression;
}			suffixes[] = {
	{".gz", COMPRESSION_GZIP}, {".gzip", COMPRESSION_GZIP},
	{".zst", COMPRESSION_ZSTD}, {".zstd", COMPRESSION_ZSTD}
};

Compression
choose_compression(const char *option, const char *path)
{
	const char *suffix = strrchr(path, '.');

	if (option == NULL)
	{
		for (int i = 0; suffix != NULL && i < (int) lengthof(suffixes); i++)
			if (pg_strcasecmp(suffix, suffixes[i].suffix) == 0)
				return suffixes[i].compression;
		return COMPRESSION_NONE;
	}
	if (pg_strcasecmp(option, "gzip") == 0)
		return COMPRESSION_GZIP;
	if (pg_strcasecmp(option, "zstd") == 0)
		return COMPRESSION_ZSTD;
	if (pg_strcasecmp(option, "none") != 0)
		report_invalid_option("compression", "must be gzip, zstd or none");
	return COMPRESSION_NONE;
}

int
length_without_compression(const char *path)
{
	return (int) (choose_compression(NULL, path) == COMPRESSION_NONE ? strlen(path) : strrchr(path, '.') - path);
}

/* Each of these accepts what was never set up. */
static void
free_codec(void *arg)
{
	Codec	   *codec = arg;

	inflateEnd(&codec->inflater);
	deflateEnd(&codec->deflater);
	ZSTD_freeDCtx(codec->zstd_in);
	ZSTD_freeCCtx(codec->zstd_out);
}

Codec *
codec_create(void)
{
	Codec	   *codec = palloc0(sizeof(Codec));

	codec->cleanup.func = free_codec;
	codec->cleanup.arg = codec;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &codec->cleanup);
	return codec;
}

static void
check_allocated(bool succeeded)
{
	if (!succeeded)
		ereport(ERROR,
				(errcode(ERRCODE_OUT_OF_MEMORY),
				 errmsg("out of memory"),
				 errdetail("The compression library could not allocate its state.")));
}

void
decompress_begin(Codec *codec, Compression compression)
{
	codec->reading = compression;
	if (compression == COMPRESSION_GZIP)
	{
		inflateEnd(&codec->inflater);
		check_allocated(inflateInit2(&codec->inflater, GZIP_WINDOW_BITS) == Z_OK);
	}
	else if (compression == COMPRESSION_ZSTD)
	{
		ZSTD_freeDCtx(codec->zstd_in);
		codec->zstd_in = ZSTD_createDCtx();
		check_allocated(codec->zstd_in != NULL);
	}
}

pg_noreturn static void
report_damage(const char *path, const char *format, const char *reason)
{
	ereport(ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("could not decompress file \"%s\" as %s: %s", path, format, reason),
			 errhint("Get a sound copy of the file, and restart the job.  "
					 "If it is not compressed that way, set \"compression\".")));
}

static bool
inflate_some(z_stream *stream, Span *input, Span *output, const char *path)
{
	int			result;

	stream->next_in = (const Bytef *) input->data;
	stream->avail_in = (uInt) input->size;
	stream->next_out = (Bytef *) output->data;
	stream->avail_out = (uInt) output->size;
	result = inflate(stream, Z_NO_FLUSH);
	check_allocated(result != Z_MEM_ERROR);
	if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
		report_damage(path, "gzip", stream->msg ? stream->msg : zError(result));
	span_move(input, input->size - stream->avail_in);
	span_move(output, output->size - stream->avail_out);

	/* Another member may follow. */
	return result == Z_STREAM_END && inflateReset(stream) == Z_OK;
}

static bool
unzstd_some(ZSTD_DCtx *context, Span *input, Span *output, const char *path)
{
	ZSTD_inBuffer in = {input->data, input->size};
	ZSTD_outBuffer out = {output->data, output->size};
	size_t		result = ZSTD_decompressStream(context, &out, &in);

	if (ZSTD_isError(result))
		report_damage(path, "zstd", ZSTD_getErrorName(result));
	span_move(input, in.pos);
	span_move(output, out.pos);
	return result == 0;
}

bool
decompress_some(Codec *codec, Span *input, Span *output, const char *path)
{
	return codec->reading == COMPRESSION_GZIP ? inflate_some(&codec->inflater, input, output, path) :
		unzstd_some(codec->zstd_in, input, output, path);
}

static void
deflate_whole(z_stream *stream, const char *data, int size, StringInfo output)
{
	if (deflateReset(stream) != Z_OK)
		check_allocated(deflateInit2(stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
									 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK);
	enlargeStringInfo(output, (int) deflateBound(stream, size));
	stream->next_in = (const Bytef *) data;
	stream->avail_in = size;
	stream->next_out = (Bytef *) output->data;
	stream->avail_out = output->maxlen;
	if (deflate(stream, Z_FINISH) != Z_STREAM_END)
		elog(ERROR, "could not compress %d bytes with zlib", size);
	output->len = (int) stream->total_out;
}

static void
zstd_whole(Codec *codec, const char *data, int size, StringInfo output)
{
	size_t		result;

	if (codec->zstd_out == NULL)
		codec->zstd_out = ZSTD_createCCtx();
	check_allocated(codec->zstd_out != NULL);

	/* Without a checksum, a reader could not notice damage. */
	ZSTD_CCtx_setParameter(codec->zstd_out, ZSTD_c_checksumFlag, 1);
	enlargeStringInfo(output, (int) ZSTD_compressBound(size));
	result = ZSTD_compress2(codec->zstd_out, output->data, output->maxlen, data, size);
	if (ZSTD_isError(result))
		elog(ERROR, "could not compress %d bytes with libzstd: %s", size, ZSTD_getErrorName(result));
	output->len = (int) result;
}

void
compress_whole(Codec *codec, Compression compression, const char *data, int size, StringInfo output)
{
	resetStringInfo(output);
	if (compression == COMPRESSION_GZIP)
		deflate_whole(&codec->deflater, data, size, output);
	else
		zstd_whole(codec, data, size, output);
}
