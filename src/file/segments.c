/*
 * segments.c
 *		Dividing a reader's files into parts, and finding a place in one again.
 *
 * In the middle of a file nobody can tell a record's end from a line break in
 * quotes, nor know the line's number.  So a file that is to be cut is first run
 * through the splitter, which takes a few percent of the time of loading it.
 *
 * A file may be corrected between attempts, which moves its offsets.  So what
 * has been read is known by its line numbers and its checksum: while those
 * hold, the rest may be anything.
 */
#include "postgres.h"

#include "base/json.h"
#include "file/arrivals.h"
#include "file/input_files.h"
#include "file/segments.h"
#include "pg_stride.h"
#include "repository/file_progress.h"

#define MIN_PART_BYTES		(32 * 1024)
#define ESTIMATE_RECORDS	1000

typedef struct FilePlan
{
	FileReader *reader;
	bool		may_cut;
	int64		part_bytes;		/* as stored, like "room" */
	List	   *parts;

	/* The part being filled. */
	List	   *segments;
	int64		room;
} FilePlan;

static void
close_part(FilePlan *plan)
{
	JsonBuilder bounds;

	json_begin(&bounds);
	json_put_text(&bounds, "path", plan->reader->path);
	json_put_children(&bounds, "segments", plan->segments);
	plan->parts = lappend(plan->parts, json_finish(&bounds));
	plan->segments = NIL;
	plan->room = plan->part_bytes;
}

static bool
is_piece(const Segment *segment)
{
	return segment->from.offset > 0 || segment->to.offset > 0;
}

/* A piece of a file ends its part, so that the part's last checkpoint says where it ended. */
static void
add_segment(FilePlan *plan, const Segment *segment, int64 bytes)
{
	JsonBuilder builder;

	json_begin(&builder);
	json_put_child(&builder, "file", segment->fingerprint);
	json_put_int(&builder, "from", segment->from.offset);
	json_put_int(&builder, "line", segment->from.line);
	json_put_int(&builder, "to", segment->to.offset);
	json_put_int(&builder, "to_line", segment->to.line);
	plan->segments = lappend(plan->segments, json_finish(&builder));
	plan->room -= bytes;
	if (plan->room <= 0 || is_piece(segment))
		close_part(plan);
}

static Segment *
segment_from_json(Jsonb *stored)
{
	Segment    *segment = palloc0(sizeof(Segment));

	segment->fingerprint = json_child(stored, "file");
	segment->path = json_required_text(segment->fingerprint, "path");
	segment->from = (Place) {json_int(stored, "from", 0), json_int(stored, "line", 0)};
	segment->to = (Place) {json_int(stored, "to", 0), json_int(stored, "to_line", 0)};
	segment->is_from_0_1 = !json_has_key(stored, "to_line");
	return segment;
}

/* How far the stream has come in the file as it is stored; to the block, unless it is direct. */
static int64
stored_offset(const RecordStream *stream)
{
	return source_is_direct(&stream->source) ? stream->next.offset : stream->source.stored_offset;
}

/* False if the records end before the offset, or none can be found. */
static bool
pass_records_before(RecordStream *stream, int64 offset)
{
	do
	{
		Place		limit = {stream->next.offset + Max(offset - stored_offset(stream), 1), PG_INT64_MAX};

		if (stream_pass_to(stream, limit) != STREAM_RECORD)
			return false;
	} while (stored_offset(stream) < offset);
	return stream->next.offset < stream->end;
}

/* Goes by the first records, and leaves the stream where it was. */
static double
estimate_records(RecordStream *stream)
{
	Place		start = stream->next;
	Record		record;
	int			count = 0;
	int64		bytes;

	while (count < ESTIMATE_RECORDS && stream_next(stream, &record) == STREAM_RECORD)
		count++;
	bytes = stream->next.offset - start.offset;
	stream->next = start;
	return count == 0 ? 0 : (double) count * (double) (stream->end - start.offset) / (double) bytes;
}

/*
 * Only the checksum at the end of an archive shows damage, which may look like
 * sound records.  So none is loaded before the whole has been read once.
 */
static void
read_through(RecordStream *stream)
{
	stream_pass_lines(stream, PG_INT64_MAX);
	(void) source_size(&stream->source);
}

/* Reading each header now fails the step before any file has been loaded. */
static void
add_file(FilePlan *plan, const char *path)
{
	FileReader *reader = plan->reader;
	RecordStream *stream = &reader->stream;
	Segment		segment = {path};
	int64		taken = 0;

	file_reader_open_file(reader, path);
	segment.fingerprint = take_fingerprint(stream->source.file, reader->status);
	stream->keep_from = PG_INT64_MAX;
	if (source_is_direct(&stream->source))
		reader->base.total += estimate_records(stream);

	while (plan->may_cut && reader->status.size - taken - MIN_PART_BYTES > plan->room &&
		   pass_records_before(stream, taken + plan->room))
	{
		segment.to = stream->next;
		add_segment(plan, &segment, plan->room);
		segment = (Segment) {path, segment.fingerprint, stream->next};
		taken = stored_offset(stream);
	}
	add_segment(plan, &segment, reader->status.size - taken);

	if (!source_is_direct(&stream->source))
	{
		read_through(stream);
		reader->base.total += (double) (stream->next.line - reader->data_start.line);
	}
}

List *
divide_files(FileReader *reader, List *paths, int workers, bool may_cut)
{
	FilePlan	plan = {reader, may_cut, PG_INT64_MAX};
	int64		bytes = 0;

	foreach_ptr(char, path, workers > 1 ? paths : NIL)
	{
		FileStatus	status;

		if (path_status(path, &status))
			bytes += status.size;
	}
	if (workers > 1)
		plan.part_bytes = Max(bytes / (workers * PARTS_PER_WORKER), MIN_PART_BYTES);
	plan.room = plan.part_bytes;

	reader->base.total = 0;
	foreach_ptr(char, path, paths)
		add_file(&plan, path);
	if (plan.segments != NIL || plan.parts == NIL)
		close_part(&plan);
	file_close(reader->stream.source.file);
	return plan.parts;
}

List *
segments_from_bounds(const FileReader *reader, Jsonb *bounds)
{
	const char *path = json_text(bounds, "path");
	List	   *segments = NIL;

	check_bounds_mark(bounds, "path");
	if (strcmp(path, reader->path) != 0)
		report_unfit_checkpoint(psprintf("The step was begun on \"%s\", and its path is now \"%s\".",
										 path, reader->path));
	foreach_ptr(Jsonb, stored, json_children(bounds, "segments"))
		segments = lappend(segments, segment_from_json(stored));
	return segments;
}

Jsonb *
position_to_json(FilePosition position)
{
	JsonBuilder json;

	json_begin(&json);
	json_put_int(&json, "segment", position.segment);
	json_put_int(&json, "offset", position.place.offset);
	json_put_int(&json, "line", position.place.line);
	json_put_int(&json, "checksum", position.place.checksum);
	return json_finish(&json);
}

FilePosition
position_from_json(Jsonb *json)
{
	Place		place = {json_int(json, "offset", 0), json_int(json, "line", 0), json_int(json, "checksum", 0)};

	return (FilePosition) {(int) json_int(json, "segment", 0), place};
}

/* Moves the stream on to the first record of a segment, or back if it is past it. */
static void
move_to_start(FileReader *reader, const Segment *segment)
{
	RecordStream *stream = &reader->stream;

	if (segment->from.offset == 0 || stream->next.line > segment->from.line)
		stream->next = reader->data_start;
	if (segment->from.offset == 0)
		return;
	if (reader->is_corrected)
		stream_pass_lines(stream, segment->from.line);
	else
		stream->next = segment->from;
	stream->next.checksum = 0;
}

/* From the start of a segment.  With "is_end", the file must also end there. */
static void
pass_what_was_read(RecordStream *stream, Place read, bool is_end)
{
	int64		first = stream->next.line;

	stream_pass_lines(stream, is_end ? PG_INT64_MAX : read.line);
	if (stream->next.line != read.line || stream->next.checksum != read.checksum)
		report_changed(stream_path(stream),
					   psprintf("Lines %lld to %lld have been read, and are no longer the same.",
								(long long) first, (long long) read.line - 1));
}

/* Checks what every part has read of a corrected file, since a completed part will not open it again. */
static void
check_all_pieces(FileReader *reader, const ItemEnvironment *environment)
{
	foreach_ptr(Partition, part, parts_of_latest_work(environment->instance_id, environment->step_name))
	{
		List	   *segments = json_children(part->bounds, "segments");
		FilePosition read = position_from_json(json_child(part->checkpoint, "reader"));
		Segment    *piece;

		if (read.segment < list_length(segments) - 1 || read.place.line == 0)
			continue;
		piece = segment_from_json(llast(segments));
		if (strcmp(piece->path, stream_path(&reader->stream)) != 0)
			continue;
		move_to_start(reader, piece);
		pass_what_was_read(&reader->stream, read.place, read.segment == list_length(segments) && piece->to.line == 0);
	}
}

/* A worker that takes several pieces of one file goes on in it, which spares decompressing it again. */
static bool
is_still_open(const FileReader *reader, const Segment *segment)
{
	FileStatus	status;

	return reader->is_ready && strcmp(stream_path(&reader->stream), segment->path) == 0 &&
		(segment->was_opened || (path_status(segment->path, &status) && status_is_same(status, reader->status)));
}

static void
open_and_check(FileReader *reader, const Segment *segment, const ItemEnvironment *environment)
{
	FileStatus	status;
	const char *change;

	if (!path_status(segment->path, &status))
		report_changed(segment->path, "It no longer exists.");
	file_reader_open_file(reader, segment->path);
	change = describe_change(reader->stream.source.file, reader->status, segment->fingerprint);
	reader->is_corrected = change != NULL;
	if (segment->was_opened)
		check_unmodified(segment->path, segment->status, reader->status);
	else if (change != NULL)
	{
		if (segment->is_from_0_1)
			report_changed(segment->path, change);

		/* A scheduler may restart the job while the corrected file is only half there. */
		if (select_settled(reader, list_make1(unconstify(char *, segment->path))) == NIL)
			ereport(ERROR,
					(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
					 errmsg("file \"%s\" may still be being written", segment->path),
					 errhint("Restart the job once the file has been closed, and unchanged for min_age.")));
		if (reader->stream.source.compression != COMPRESSION_NONE)
			read_through(&reader->stream);
		if (is_piece(segment))
			check_all_pieces(reader, environment);
	}
	reader->is_ready = true;
}

void
segment_open(FileReader *reader, Segment *segment, const ItemEnvironment *environment)
{
	if (!is_still_open(reader, segment))
		open_and_check(reader, segment, environment);
	if (segment->was_opened)
		return;
	move_to_start(reader, segment);
	segment->start = reader->stream.next;
	segment->status = reader->status;
	segment->was_opened = true;
}

Place
segment_find(FileReader *reader, const Segment *segment, Place stored)
{
	if (segment->is_from_0_1)
		return stored.offset > segment->start.offset ? stored : segment->start;
	reader->stream.next = segment->start;
	pass_what_was_read(&reader->stream, stored, false);
	return reader->stream.next;
}

void
segment_check_read(FileReader *reader, const Segment *segment)
{
	FileStatus	status;

	check_unmodified(segment->path, segment->status, file_status(reader->stream.source.file));

	/* Another worker would open the file that has taken its name. */
	if (is_piece(segment) && path_status(segment->path, &status))
		check_unmodified(segment->path, segment->status, status);
	if (segment->to.offset > 0 && reader->stream.next.offset > segment->to.offset && !reader->is_corrected)
		report_unfit_checkpoint("The file was divided among workers under other options for quoting.");
}
