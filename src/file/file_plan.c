/*
 * file_plan.c
 *		Dividing a reader's files into parts.
 *
 * In the middle of a file nobody can tell a record's end from a line break in
 * quotes, nor know the line's number.  So a file that is to be cut is first run
 * through the splitter, which takes a few percent of the time of loading it.
 */
#include "postgres.h"

#include <fcntl.h>

#include "base/json.h"
#include "file/file_plan.h"
#include "file/input_files.h"

#define MIN_PART_BYTES		(32 * 1024)
#define ESTIMATE_RECORDS	1000

typedef struct FilePlan
{
	FileReader *reader;
	int64		part_bytes;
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

static void
add_segment(FilePlan *plan, const Segment *segment, int64 bytes)
{
	JsonBuilder builder;

	json_begin(&builder);
	json_put_child(&builder, "file", segment->fingerprint);
	json_put_int(&builder, "from", segment->from.offset);
	json_put_int(&builder, "line", segment->from.line);
	json_put_int(&builder, "to", segment->to);
	plan->segments = lappend(plan->segments, json_finish(&builder));
	plan->room -= bytes;
	if (plan->room <= 0)
		close_part(plan);
}

/* False if no record begins at or after the offset, or none can be found. */
static bool
pass_records_before(RecordStream *stream, int64 offset)
{
	Record		record;

	while (stream->next.offset < offset)
		if (stream_next(stream, &record) != STREAM_RECORD)
			return false;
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

/* Reading each header now fails the step before any file has been loaded. */
static void
add_file(FilePlan *plan, Jsonb *fingerprint)
{
	RecordStream *stream = &plan->reader->stream;
	Segment		segment = {fingerprint};

	file_open(stream->file, json_required_text(fingerprint, "path"), O_RDONLY);
	file_reader_begin_file(plan->reader);
	plan->reader->base.total += estimate_records(stream);

	while (stream->end - segment.from.offset - MIN_PART_BYTES > plan->room &&
		   pass_records_before(stream, segment.from.offset + plan->room))
	{
		segment.to = stream->next.offset;
		add_segment(plan, &segment, segment.to - segment.from.offset);
		segment = (Segment) {fingerprint, stream->next};
	}
	add_segment(plan, &segment, stream->end - segment.from.offset);
}

List *
file_plan_divide(Reader *base, int workers)
{
	FileReader *reader = (FileReader *) base;
	FilePlan	plan = {.reader = reader, .part_bytes = PG_INT64_MAX};
	List	   *fingerprints = NIL;
	int64		bytes = 0;

	reader->open_segment = -1;
	foreach_ptr(char, path, find_input_files(reader->path, reader->pattern, reader->missing_ok))
	{
		file_open(reader->stream.file, path, O_RDONLY);
		fingerprints = lappend(fingerprints, take_fingerprint(reader->stream.file));
		bytes += json_int(llast(fingerprints), "size", 0);
	}
	if (workers > 1)
		plan.part_bytes = Max(bytes / (workers * PARTS_PER_WORKER), MIN_PART_BYTES);
	plan.room = plan.part_bytes;

	base->total = 0;
	foreach_ptr(Jsonb, fingerprint, fingerprints)
		add_file(&plan, fingerprint);
	if (plan.segments != NIL || plan.parts == NIL)
		close_part(&plan);
	file_close(reader->stream.file);
	return plan.parts;
}

List *
file_plan_segments(const FileReader *reader, Jsonb *bounds)
{
	const char *path = json_text(bounds, "path");
	List	   *segments = NIL;

	check_bounds_mark(bounds, "path");
	if (strcmp(path, reader->path) != 0)
		report_unfit_checkpoint(psprintf("The step was begun on \"%s\", and its path is now \"%s\".",
										 path, reader->path));
	foreach_ptr(Jsonb, stored, json_children(bounds, "segments"))
	{
		Segment    *segment = palloc(sizeof(Segment));

		segment->fingerprint = json_child(stored, "file");
		segment->from = (Place) {json_int(stored, "from", 0), json_int(stored, "line", 0)};
		segment->to = json_int(stored, "to", 0);
		segments = lappend(segments, segment);
	}
	return segments;
}
