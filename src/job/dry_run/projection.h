/*
 * projection.h
 *		What one chunk does to the relations that it writes, and from that what a whole step would take.
 */
#ifndef STRIDE_JOB_DRY_RUN_PROJECTION_H
#define STRIDE_JOB_DRY_RUN_PROJECTION_H

#include "access/xlogdefs.h"

#include "chunk/pipeline.h"
#include "step/rehearsal.h"

#define SAMPLED_PAGES 32

/* A table or partition, a TOAST table, or an index of one. */
typedef struct WrittenRelation
{
	Oid			id;
	Oid			file;
	Oid			target;			/* the table that the step names */
	struct WrittenRelation *heap;	/* of an index; otherwise itself */
	bool		is_toast;

	/* Before the chunk. */
	double		pages;
	double		free_pages;		/* of a table: the room for new rows, which is filled before it grows */
	double		rows;			/* as the planner knows; negative if it does not */

	/* Of the chunk. */
	double		added_pages;
	double		changed_pages;	/* of those that it had before */
	double		read_pages;		/* into the server's buffers */
	double		new_entries;	/* row versions that need entries in the indexes */
	double		inserted_rows;
	double		updated_rows;
	double		records;		/* in the WAL */
	double		record_bytes;	/* without images of pages */
	double		added_rows;		/* on the added pages */
	double		rows_per_page;	/* on those of them that it filled; 0 if it filled none */
	double		page_jumps;		/* updated rows, or an index's records, on another page than the one before */
	BlockNumber last_page;

	/* The rows that it inserted or moved into free room, the first of those, and the mean bytes that one takes. */
	double		fitted_rows;
	List	   *fitted_places;
	double		fitted_bytes;

	/* The old versions of the first rows that it updated, and the mean bytes that an update within a page logs of one. */
	List	   *updated_places;
	double		in_page_data;

	/* If it changed any pages: the mean bytes of one's image, and the share whose next change logs one. */
	double		image_bytes;
	double		images_due;
	double		page_fill[SAMPLED_PAGES];	/* the share of some pages that is in use */

	/* Of the whole step, once it is projected. */
	double		pages_within_reach; /* 0 if the chunk changed none of its pages */
	double		first_pass_share;
} WrittenRelation;

typedef struct WrittenRelations
{
	List	   *all;
	XLogRecPtr	wal_start;
	double		other_read_pages;	/* that the chunk read into the server's buffers, of any other relation */
} WrittenRelations;

/* In written_relations.c.  Before the chunk: notes the sizes of the relations that the footprint has as written. */
extern WrittenRelations written_relations_open(const Footprint *footprint);

/* After it, and before it is rolled back.  The pages count as they were before the rehearsal's "first_write". */
extern void written_relations_measure(WrittenRelations *written, XLogRecPtr first_write);

typedef struct ChunkMeasure
{
	int			items;
	double		bytes;			/* of those */
	double		scale;			/* the whole step over this chunk */
	double		seconds;
	WrittenRelations written;
	double		warm_seconds;	/* when its pages have just been read and changed; no more than "seconds" */
} ChunkMeasure;

/* "opening" is what the step takes before its chunks. */
extern Expense project_step(const Pipeline *pipeline, const ChunkMeasure *chunk, Expense opening);

/* In chunk_rehearsal.c.  The rehearse() of chunk and dml steps. */
extern void rehearse_chunk(Rehearsal *rehearsal, StepRun *step);

#endif							/* STRIDE_JOB_DRY_RUN_PROJECTION_H */
