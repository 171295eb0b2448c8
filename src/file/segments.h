/*
 * segments.h
 *		Dividing a reader's files into parts, and finding a place in one again.
 */
#ifndef STRIDE_FILE_SEGMENTS_H
#define STRIDE_FILE_SEGMENTS_H

#include "file/file_reader.h"

/* A stretch of one file.  A part's bounds are a list of these. */
typedef struct Segment
{
	const char *path;
	Jsonb	   *fingerprint;
	Place		from;			/* line 0 for the start of the data */
	Place		to;				/* offset 0 for its end; line 0 if 0.1.0 stored it */
	bool		is_from_0_1;	/* its checkpoints may lack checksums */

	/* Set when it is first opened. */
	bool		was_opened;
	FileStatus	status;
	Place		start;
} Segment;

/* Line 0 is the start of the segment.  Past the last segment, the place is where that ended. */
typedef struct FilePosition
{
	int			segment;
	Place		place;
} FilePosition;

/* Returns the parts' bounds, and sets the reader's total.  Only with "may_cut" do parts share a file. */
extern List *divide_files(FileReader *reader, List *paths, int workers, bool may_cut);

/* The Segments in one of those bounds. */
extern List *segments_from_bounds(const FileReader *reader, Jsonb *bounds);

extern Jsonb *position_to_json(FilePosition position);
extern FilePosition position_from_json(Jsonb *json);

/* Puts the stream on the segment's file, at no particular place. */
extern void segment_open(FileReader *reader, Segment *segment, const ItemEnvironment *environment);

/* In the open segment: a stored place as it is now.  Refuses a change before it. */
extern Place segment_find(FileReader *reader, const Segment *segment, Place stored);

static inline bool
segment_ends_at(const Segment *segment, Place place)
{
	return segment->to.line > 0 ? place.line >= segment->to.line :
		segment->to.offset > 0 && place.offset >= segment->to.offset;
}

/* After reading up to the stream's place: refuses a file that changed meanwhile. */
extern void segment_check_read(FileReader *reader, const Segment *segment);

#endif							/* STRIDE_FILE_SEGMENTS_H */
