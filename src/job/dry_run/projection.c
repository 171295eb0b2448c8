/*
 * projection.c
 *		What a whole step would take, from what one chunk took.
 *
 * Three things do not scale with the rows.  A page is read once while it stays
 * cached, and its image is logged once after each checkpoint.  An index grows in
 * bursts, as its pages fill up.  And only the first pass over a page moves its
 * rows to new pages; the later ones cannot be rehearsed, since a page is not
 * pruned of what our own transaction has left.
 */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "chunk/pacer.h"
#include "job/dry_run/projection.h"
#include "rows/list_builder.h"

/* The WAL for locking a row; and for an update within a page, with its share of the pruning but not the row's data. */
#define ROW_LOCK_BYTES		54
#define IN_PAGE_BYTES		85

/* Finding and computing a row takes about as long as this many logged changes. */
#define ROW_EFFORT			1

/* Moving a row in a later pass takes this many times as long, since its indexes must be cleared of old entries. */
#define LATER_PASS_EFFORT	2

/* Clearing a page of old versions takes as long as this many logged changes. */
#define PRUNING_EFFORT		2

/* A new worker must fill its caches and store the step's records, which a rehearsal does not show. */
#define STEP_START_SECONDS	0.005

/* Between passes, a B-tree whose key stays the same makes room by deleting most of the old entries. */
#define UNCHANGED_KEY_GROWTH (1.0 / 3)

/* Where they overflow its pages, it keeps no more than this share of those from splitting. */
#define UNCHANGED_KEY_ROOM	0.4

/* A B-tree's page merges equal keys before it splits, so that is certain only when it overflows by this share. */
#define SPLITTING_OVERFLOW	0.1

/* The share of a B-tree's page that is in use after entries have come in random order. */
#define SCATTERED_FILL		0.7

/* Reading a page from the system's cache, and writing out another for it, takes as long as this many logged changes. */
#define UNCACHED_PAGE_EFFORT 5

/* Between passes, a B-tree searches the table for entries to delete before it adds a page, which takes this many. */
#define ADDED_PAGE_EFFORT	150

/* The share of the server's buffers that one relation keeps while the others pass through them. */
#define CACHE_SHARE			0.5

/* Images bring checkpoints nearer, which make more images due. */
#define CHECKPOINT_ROUNDS	8

/* Fewer visits to each page than these may be only an error in the estimate of the rows. */
#define MIN_PASSES			2

typedef struct Projection
{
	const Pipeline *pipeline;
	const ChunkMeasure *chunk;
	double		listed_share;	/* of a list's rows, in its first passes; 1 if it has none */

	/* Time is taken to go by WAL records. */
	double		measured_records;	/* of the measured chunk */
	double		typical_records;	/* of the step's average chunk, weighted by their effort */
} Projection;

/* How the whole step's rows of one table compare with those of the chunk. */
typedef struct RowShares
{
	double		moved;			/* cost what the chunk's did */
	double		indexed;		/* get entries in the indexes as the chunk's did */
	double		in_page;		/* stay on their page */
} RowShares;

/* The pages that the whole step could change.  The partitions that the chunk did not write are taken to be alike. */
static double
pages_within_reach(const Projection *projection, const WrittenRelation *relation)
{
	double		all = 0;
	double		written = 0;

	foreach_ptr(WrittenRelation, other, projection->chunk->written.all)
	{
		if (other->target != relation->target || other->heap != other || other->is_toast)
			continue;
		all += other->pages;
		written += other->records > 0 ? other->pages : 0;
	}
	return relation->pages * (written > 0 ? all / written : 1);
}

/* How often a chunk of the whole step changes a page.  One chunk ends on the page where the next begins. */
static double
page_changes(const Projection *projection, const WrittenRelation *relation)
{
	return 1 + (relation->changed_pages - 1) * projection->chunk->scale;
}

/* The step's chunks may be larger than the measured one, whose size came from a trial with cold caches. */
static double
chunks_of_step(const Projection *projection)
{
	const ChunkMeasure *chunk = projection->chunk;
	int			size = projection->pipeline->step->pacing.chunk_size;
	double		adaptive_share = Max(1000 * chunk->warm_seconds / TARGET_CHUNK_MS, chunk->bytes / ADAPTIVE_CHUNK_BYTES);

	return Max(chunk->scale * (size > 0 ? (double) chunk->items / size : adaptive_share), 1);
}

static bool
has_listed_passes(const Projection *projection, const WrittenRelation *heap)
{
	return projection->listed_share < 1 && !heap->is_toast && heap->target == projection->pipeline->reader->source;
}

/*
 * The share of the updates that leave their page to make room for later ones; 1 without passes.
 *
 * Chunks that come back to the same pages, as they do in the order of a uuid,
 * make passes too.  Their rows fall on a page by chance, so it needs room for
 * about two standard deviations more than the mean.
 */
static double
first_pass_share(const Projection *projection, const WrittenRelation *heap)
{
	double		chunks = chunks_of_step(projection);
	double		visits;
	double		page_rows;
	double		visit_rows;

	if (has_listed_passes(projection, heap))
		return projection->listed_share;
	if (heap->updated_rows <= 0 || heap->inserted_rows > 0 || heap->changed_pages == 0)
		return 1;
	visits = page_changes(projection, heap) / heap->pages_within_reach;
	if (visits < MIN_PASSES)
		return 1;
	page_rows = visits * heap->updated_rows / heap->changed_pages;

	/* Smaller chunks than the measured one come more often, though no chunk comes twice, or without a row. */
	visits *= Max(chunks / projection->chunk->scale, 1);
	visit_rows = Max(page_rows / Min(visits, chunks), 1);
	return Min((visit_rows + 2 * sqrt(visit_rows)) / page_rows, 1);
}

static bool
goes_in_passes(const WrittenRelation *heap)
{
	return heap->first_pass_share < 1;
}

static bool
assigns_indexed_column(const Footprint *footprint, Oid id)
{
	Relation	table = relation_open(id, AccessShareLock);
	Bitmapset  *indexed = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_HOT_BLOCKING);
	bool		assigns = false;

	relation_close(table, NoLock);
	for (int i = -1; (i = bms_next_member(indexed, i)) >= 0;)
		assigns |= footprint_assigns(footprint, id, (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber));
	return assigns;
}

/* A page keeps as many grown rows as leave room for a later pass, which in a list takes about half as many as the first. */
static RowShares
row_shares(const Projection *projection, const WrittenRelation *heap)
{
	double		moved = heap->first_pass_share;

	if (!goes_in_passes(heap))
		return (RowShares) {1, 1, 0};
	if (heap->rows > 0 && heap->added_pages > 0 && heap->new_entries > 0)
	{
		double		old_size = heap->pages / heap->rows;
		double		new_size = heap->rows_per_page > 0 ? 1 / heap->rows_per_page : heap->added_pages / heap->new_entries;
		double		later_pass = has_listed_passes(projection, heap) ? moved / 2 : moved;

		moved = Max(moved, 1 - (1 - later_pass) * old_size / new_size);
	}
	return (RowShares) {moved, assigns_indexed_column(projection->pipeline->environment->footprint, heap->id) ? 1 : moved,
	1 - moved};
}

static double
share_like_chunk(const Projection *projection, const WrittenRelation *relation)
{
	RowShares	shares = row_shares(projection, relation->heap);

	return relation->heap == relation ? shares.moved : shares.indexed;
}

/* How often the whole step comes to a page to change it.  A list's passes follow closely on each other, and count once. */
static double
page_visits(const Projection *projection, const WrittenRelation *relation)
{
	if (relation->changed_pages == 0)
		return 0;
	if (relation->heap != relation)
		return page_changes(projection, relation) * share_like_chunk(projection, relation);
	return page_changes(projection, relation) * (has_listed_passes(projection, relation) ? projection->listed_share : 1);
}

/* An expression may use any column. */
static bool
changes_index_key(const Projection *projection, const WrittenRelation *written)
{
	const Footprint *footprint = projection->pipeline->environment->footprint;
	Relation	index = relation_open(written->id, AccessShareLock);
	Oid			table = written->heap->id;
	bool		changes = false;

	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		AttrNumber	column = index->rd_index->indkey.values[i];

		changes |= column == 0 || footprint_assigns(footprint, table, column);
	}
	relation_close(index, NoLock);
	return changes;
}

/* The pages of an index that has just been built are equally full, so they all split at about the same time. */
static double
split_pages(const Projection *projection, const WrittenRelation *index, double added_pages)
{
	double		visited = Min(page_visits(projection, index), index->pages_within_reach);
	double		splits = 0;

	for (int i = 0; visited > 0 && i < SAMPLED_PAGES; i++)
	{
		double		overflow = index->page_fill[i] * (1 + added_pages / visited) - 1;

		splits += Min(Max(overflow / SPLITTING_OVERFLOW, 0), 1) * visited / SAMPLED_PAGES;
	}
	return splits;
}

static double
growth_pages(const Projection *projection, const WrittenRelation *relation)
{
	const WrittenRelation *heap = relation->heap;
	double		scale = projection->chunk->scale * share_like_chunk(projection, relation);
	double		pages = scale * (relation->added_pages + relation->fitted_rows * relation->fitted_bytes / BLCKSZ);
	double		splits = 0;

	if (relation == heap)
		return Max(pages - relation->free_pages, 0);

	/* An index that is large enough to tell will take as much for a new entry as for an old one. */
	if (heap->rows > heap->new_entries)
	{
		pages = scale * heap->new_entries * relation->pages / heap->rows;
		splits = split_pages(projection, relation, pages);
	}
	if (goes_in_passes(heap) && !changes_index_key(projection, relation))
		return Max(pages * UNCHANGED_KEY_GROWTH, splits * (1 - UNCHANGED_KEY_ROOM));
	return Max(pages, splits);
}

/* How often the whole step turns from one page of an index to another. */
static double
index_jumps(const Projection *projection, const WrittenRelation *relation)
{
	return relation == relation->heap ? 0 : relation->page_jumps * projection->chunk->scale * share_like_chunk(projection, relation);
}

static double
uncached_share(double pages)
{
	return Max(1 - CACHE_SHARE * NBuffers / Max(pages, 1), 0);
}

/* How many more of those turns find the page uncached as the index grows.  The mean rise is by Simpson's rule. */
static double
outgrown_pages(const Projection *projection, const WrittenRelation *relation)
{
	double		growth = growth_pages(projection, relation);
	double		midway = uncached_share(relation->pages + growth / 2);
	double		rise = (4 * midway + uncached_share(relation->pages + growth) - 5 * uncached_share(relation->pages)) / 6;

	return index_jumps(projection, relation) * rise;
}

/* A rehearsal locks its rows, where the step would rely on repeatable read. */
static double
spared_locks(const Projection *projection, const WrittenRelation *relation)
{
	const Pipeline *pipeline = projection->pipeline;

	if (!pipeline->isolation.may_try_snapshot || relation->heap != relation || relation->is_toast ||
		!list_member_oid(pipeline->reader->locked_tables, relation->target))
		return 0;
	return Min(projection->chunk->items, relation->records / 2);
}

/* An entry takes longer to place as an index grows, which matters for one that starts nearly empty. */
static double
search_effort(const Projection *projection, const WrittenRelation *relation)
{
	const WrittenRelation *heap = relation->heap;
	double		before = Max(heap->rows, 0) + 2;
	double		added = Max(heap->new_entries, 0);

	return relation == heap ? 1 : log(before + added * projection->chunk->scale / 2) / log(before + added / 2);
}

static double
record_bytes(Projection *projection, const WrittenRelation *relation)
{
	double		share = share_like_chunk(projection, relation);
	double		first_pass = relation->heap->first_pass_share;
	double		locks = spared_locks(projection, relation);
	double		in_page = relation->heap != relation ? 0 :
		row_shares(projection, relation).in_page * Min(projection->chunk->items, relation->records);

	projection->measured_records += relation->records;
	projection->typical_records += in_page > 0 ? PRUNING_EFFORT * relation->page_jumps : 0;
	projection->typical_records += in_page + (relation->records - locks) *
		(goes_in_passes(relation->heap) ? first_pass + LATER_PASS_EFFORT * (share - first_pass) : search_effort(projection, relation));
	return projection->chunk->scale * (share * (relation->record_bytes - locks * ROW_LOCK_BYTES) +
									   in_page * (IN_PAGE_BYTES + relation->in_page_data));
}

/* What the whole step spends on the growth of an index, which one chunk does not show, in logged changes. */
static double
growth_effort(const Projection *projection, const WrittenRelation *relation)
{
	bool		deletes_entries = relation != relation->heap && goes_in_passes(relation->heap);

	return UNCACHED_PAGE_EFFORT * outgrown_pages(projection, relation) +
		(deletes_entries ? ADDED_PAGE_EFFORT * growth_pages(projection, relation) : 0);
}

/* The WAL for images of pages. */
static double
image_bytes(const Projection *projection, const WrittenRelation *relation, double checkpoints)
{
	double		old_pages = Min(page_visits(projection, relation) / (1 + checkpoints), relation->pages_within_reach);
	double		new_pages = Min(index_jumps(projection, relation) / (1 + checkpoints) - old_pages, growth_pages(projection, relation) / 2);

	if (!fullPageWrites)
		return 0;
	return relation->image_bytes * (relation->images_due + checkpoints) * old_pages +
		SCATTERED_FILL * BLCKSZ * checkpoints * Max(new_pages, 0);
}

/* How many pages the whole step finds uncached, over how many the chunk did. */
static double
cold_page_scale(const Projection *projection)
{
	const ChunkMeasure *chunk = projection->chunk;
	double		of_chunk = Max(chunk->written.other_read_pages, 1);
	double		of_step = of_chunk * chunk->scale;

	foreach_ptr(WrittenRelation, relation, chunk->written.all)
	{
		double		visits = page_visits(projection, relation);
		double		reach = Max(relation->pages_within_reach, 1);
		double		only_read = Max(relation->read_pages - relation->changed_pages - relation->added_pages, 0);

		of_chunk += relation->changed_pages + relation->added_pages + only_read;
		of_step += Min(visits, reach + visits * uncached_share(reach)) +
			chunk->scale * (relation->added_pages * share_like_chunk(projection, relation) + only_read);
	}
	return Max(of_step / of_chunk, 1);
}

static double
checkpoints_during(Expense expense)
{
	return Max(expense.seconds / CheckPointTimeout, expense.wal_bytes / ((double) CheckPointSegments * wal_segment_size));
}

static void
apply_throttles(const Projection *projection, Expense *expense)
{
	const Pacing *pacing = &projection->pipeline->step->pacing;

	if (pacing->max_rows_per_second > 0)
		expense->seconds = Max(expense->seconds,
							   projection->chunk->scale * projection->chunk->items / pacing->max_rows_per_second);
	if (pacing->max_wal_rate > 0)
		expense->seconds = Max(expense->seconds, expense->wal_bytes / pacing->max_wal_rate);
}

Expense
project_step(const Pipeline *pipeline, const ChunkMeasure *chunk, Expense opening)
{
	const ListTally *list = pipeline->environment->list_tally;
	Projection	projection = {pipeline, chunk, list->first_pass_rows > 0 ? (double) list->first_pass_rows / (double) list->rows : 1};
	Expense		expense = opening;
	double		effort = ROW_EFFORT * Max(chunk->items, 1);
	double		without_images;

	foreach_ptr(WrittenRelation, relation, chunk->written.all)
	{
		relation->pages_within_reach = relation->changed_pages > 0 ? pages_within_reach(&projection, relation) : 0;
		relation->first_pass_share = first_pass_share(&projection, relation);
	}
	foreach_ptr(WrittenRelation, relation, chunk->written.all)
	{
		expense.wal_bytes += record_bytes(&projection, relation);
		expense.growth_bytes += BLCKSZ * growth_pages(&projection, relation);
		projection.typical_records += growth_effort(&projection, relation) / Max(chunk->scale, 1);
	}
	expense.seconds += STEP_START_SECONDS + cold_page_scale(&projection) * (chunk->seconds - chunk->warm_seconds) +
		chunk->scale * chunk->warm_seconds * (effort + projection.typical_records) / (effort + projection.measured_records);
	apply_throttles(&projection, &expense);

	without_images = expense.wal_bytes;
	for (int i = 0; i < CHECKPOINT_ROUNDS; i++)
	{
		double		checkpoints = checkpoints_during(expense);

		expense.wal_bytes = without_images;
		foreach_ptr(WrittenRelation, relation, chunk->written.all)
			expense.wal_bytes += image_bytes(&projection, relation, checkpoints);
		apply_throttles(&projection, &expense);
	}
	return expense;
}
