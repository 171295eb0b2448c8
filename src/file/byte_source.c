/*
 * byte_source.c
 *		The text of a file or large object: decompressed, and like ASCII.
 */
#include "postgres.h"

#include <fcntl.h>

#include "miscadmin.h"

#include "file/byte_source.h"

#define STAGE_BYTES (64 * 1024)

void
source_init(ByteSource *source, Encoding *encoding, const char *compression_option)
{
	(void) choose_compression(compression_option, "");
	source->file = file_create();
	source->encoding = encoding;
	source->compression_option = compression_option;
	source->codec = codec_create();
	source->stored.block = palloc(STAGE_BYTES);
	source->decompressed.block = palloc(STAGE_BYTES);
	source->transcoded.block = palloc(STAGE_BYTES);
}

void
source_open(ByteSource *source, const char *path)
{
	file_open(source->file, path, O_RDONLY);
	source->compression = choose_compression(source->compression_option, path);
	source->offset = PG_INT64_MAX;
}

static void
start_over(ByteSource *source)
{
	source->offset = PG_INT64_MAX;
	source->stored_offset = 0;
	source->stored.rest = (Span) {source->stored.block};
	source->decompressed.rest = (Span) {source->decompressed.block};
	source->transcoded.rest = (Span) {source->transcoded.block};
	source->may_end = false;
	decompress_begin(source->codec, source->compression);
	if (source->encoding->uses_iconv)
		transcode_begin(source->encoding);
	source->offset = 0;
}

static int
read_stored(ByteSource *source, char *buffer, int size)
{
	int			count = file_read(source->file, buffer, size, source->stored_offset);

	source->stored_offset += count;
	return count;
}

static int
read_decompressed(ByteSource *source, char *buffer, int size)
{
	Span	   *input = &source->stored.rest;
	Span		output = {buffer, size};

	if (source->compression == COMPRESSION_NONE)
		return read_stored(source, buffer, size);
	while (output.size > 0)
	{
		size_t		room = output.size;
		bool		is_all;

		if (input->size == 0)
			*input = (Span) {source->stored.block, read_stored(source, source->stored.block, STAGE_BYTES)};
		is_all = input->size == 0;
		if (is_all && source->may_end)
			break;
		source->may_end = decompress_some(source->codec, input, &output, source->file->path);
		if (is_all && !source->may_end && output.size == room)
			ereport(ERROR,
					(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					 errmsg("compressed file \"%s\" is cut off", source->file->path),
					 errhint("Get a complete copy of the file, and restart the job.")));
	}
	return size - (int) output.size;
}

/*
 * iconv writes only whole characters, so it cannot fill a buffer to the byte.
 * This returns 0 at the end of the text, and "size" must hold any character.
 */
static int
read_transcoded(ByteSource *source, char *buffer, int size)
{
	Stage	   *stage = &source->decompressed;
	Span		output = {buffer, size};
	int			added;

	do
	{
		memmove(stage->block, stage->rest.data, stage->rest.size);
		added = read_decompressed(source, stage->block + stage->rest.size, STAGE_BYTES - (int) stage->rest.size);
		stage->rest = (Span) {stage->block, stage->rest.size + added};
		transcode_some(source->encoding, &stage->rest, stage->rest.size < STAGE_BYTES, &output);
	} while (output.size == size && added > 0);
	return size - (int) output.size;
}

static int
read_text(ByteSource *source, char *buffer, int size)
{
	Stage	   *stage = &source->transcoded;
	int			done = 0;

	if (!source->encoding->uses_iconv)
		return read_decompressed(source, buffer, size);
	while (done < size)
	{
		int			count;

		if (stage->rest.size == 0)
			stage->rest = (Span) {stage->block, read_transcoded(source, stage->block, STAGE_BYTES)};
		if ((count = Min(size - done, (int) stage->rest.size)) == 0)
			break;
		memcpy(buffer + done, stage->rest.data, count);
		span_move(&stage->rest, count);
		done += count;
	}
	return done;
}

/* An error may leave the stages out of step, so the next read then starts over. */
static int
read_next(ByteSource *source, char *buffer, int size)
{
	int64		offset = source->offset;
	int			count;

	CHECK_FOR_INTERRUPTS();
	source->offset = PG_INT64_MAX;
	count = read_text(source, buffer, size);
	source->offset = offset + count;
	return count;
}

/* Stops short at the end of the text. */
static void
move_to(ByteSource *source, int64 offset)
{
	char	   *scratch;

	if (offset == source->offset)
		return;
	if (offset < source->offset)
		start_over(source);
	scratch = palloc(STAGE_BYTES);
	while (source->offset < offset && read_next(source, scratch, (int) Min(offset - source->offset, STAGE_BYTES)) > 0)
		continue;
	pfree(scratch);
}

int
source_read(ByteSource *source, char *buffer, int size, int64 offset)
{
	if (source_is_direct(source))
		return file_read(source->file, buffer, size, offset);
	move_to(source, offset);
	return read_next(source, buffer, size);
}

int64
source_size(ByteSource *source)
{
	if (source_is_direct(source))
		return file_status(source->file).size;
	move_to(source, PG_INT64_MAX - 1);
	return source->offset;
}
