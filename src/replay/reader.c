/*
 * reader.c
 *		Reads the items that a step has skipped, in the place of its own reader.
 *
 * A skip's record is locked as it is read, and marked in the transaction that
 * writes its item.  That, not the position, is what applies each item once.
 */
#include "postgres.h"

#include "base/json.h"
#include "replay/refetch.h"
#include "replay/reader.h"

#define RECORDS_PER_FETCH 100

typedef struct ReplayReader
{
	Reader		base;
	Reader	   *source;
	int64		execution_id;
	SkipRange	remaining;
	int64		pending_id;
} ReplayReader;

/* A chunk's reader_data. */
typedef struct RefetchList
{
	Refetch	   *refetches;
	int			count;
} RefetchList;

static void
replay_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	ReplayReader *reader = (ReplayReader *) base;

	reader->remaining = replay_range(bounds);
	reader->remaining.after_id = json_int(position, "after", reader->remaining.after_id);
}

static Size
record_bytes(const SkippedItem *skipped)
{
	return (skipped->item ? VARSIZE(skipped->item) : 0) + (skipped->locator ? VARSIZE(skipped->locator) : 0) +
		(skipped->raw_line ? 2 * strlen(skipped->raw_line) : 0);
}

static bool
locators_share_key(Jsonb *a, Jsonb *b)
{
	return json_equal(json_child(a, LOCATOR_KEY_VALUES), json_child(b, LOCATOR_KEY_VALUES));
}

/* A chunk never ends between records with the same key, since they may stand for the same rows. */
static List *
lock_records(const ReplayReader *reader, Chunk *chunk)
{
	SkipRange	range = reader->remaining;
	List	   *records = NIL;
	List	   *page;

	chunk->is_last = false;
	do
	{
		page = replay_lock_next(&range, RECORDS_PER_FETCH);
		foreach_ptr(SkippedItem, skipped, page)
		{
			if ((list_length(records) >= chunk->max_items || chunk->bytes >= chunk->max_bytes) &&
				!json_has_key(skipped->locator, LOCATOR_IS_TIED) &&
				!locators_share_key(((SkippedItem *) llast(records))->locator, skipped->locator))
				return records;
			records = lappend(records, skipped);
			chunk->bytes += record_bytes(skipped);
			range.after_id = skipped->id;
		}
	} while (list_length(page) == RECORDS_PER_FETCH);
	chunk->is_last = true;
	return records;
}

static void
replay_read(Reader *base, Chunk *chunk)
{
	ReplayReader *reader = (ReplayReader *) base;
	List	   *records = lock_records(reader, chunk);
	RefetchList *list = palloc(sizeof(RefetchList));

	*list = (RefetchList) {palloc(list_length(records) * sizeof(Refetch)), list_length(records)};
	for (int i = 0; i < list->count; i++)
		list->refetches[i].skipped = *(SkippedItem *) list_nth(records, i);
	if (list->count > 0)
		reader_refetch(reader->source, list->refetches, list->count, chunk);
	for (const Refetch *refetch = list->refetches; refetch < list->refetches + list->count; refetch++)
		if (refetch->first_item > 0 && refetch->first_item < refetch->end_item &&
			json_has_key(refetch->skipped.locator, LOCATOR_IS_TIED))
			chunk->items[refetch->first_item].tied = true;
	chunk->reader_data = list;
}

/* How many refetches have all their items among the first "count" of the chunk. */
static int
refetches_within(const Chunk *chunk, int count)
{
	const RefetchList *list = chunk->reader_data;
	int			low = 0;
	int			high = list ? list->count : 0;

	while (low < high)
	{
		int			middle = low + (high - low) / 2;

		if (list->refetches[middle].end_item <= count)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const Refetch *
nth_refetch(const Chunk *chunk, int index)
{
	return &((const RefetchList *) chunk->reader_data)->refetches[index];
}

static ReplayResult
result_of(const Refetch *refetch, Rejection **verdicts)
{
	if (refetch->first_item == refetch->end_item)
		return (ReplayResult) {REPLAY_GONE};
	if (verdicts != NULL && verdicts[refetch->first_item] != NULL)
		return (ReplayResult) {REPLAY_FAILED, verdicts[refetch->first_item]->error};
	return (ReplayResult) {REPLAY_PROCESSED};
}

/* Neighbouring records with the same result are updated by one statement. */
void
replay_reader_record(Reader *base, Chunk *chunk, int count, Rejection **verdicts)
{
	ReplayReader *reader = (ReplayReader *) base;
	SkipRange	run = reader->remaining;
	int			end = refetches_within(chunk, count);

	for (int i = 0; i < end; i++)
	{
		ReplayResult result = result_of(nth_refetch(chunk, i), verdicts);
		ReplayResult next = result_of(nth_refetch(chunk, Min(i + 1, end - 1)), verdicts);

		if (i + 1 < end && next.outcome == result.outcome && next.error == result.error)
			continue;
		run.last_id = nth_refetch(chunk, i)->skipped.id;
		replay_record(&run, reader->execution_id, result);
		run.after_id = run.last_id;
	}
}

static Jsonb *
replay_checkpoint(Reader *base, Chunk *chunk, int count)
{
	ReplayReader *reader = (ReplayReader *) base;
	int			done = refetches_within(chunk, count);
	JsonBuilder position;

	reader->pending_id = done > 0 ? nth_refetch(chunk, done - 1)->skipped.id : reader->remaining.after_id;
	json_begin(&position);
	json_put_int(&position, "after", reader->pending_id);
	return json_finish(&position);
}

static void
replay_advance(Reader *base)
{
	ReplayReader *reader = (ReplayReader *) base;

	reader->remaining.after_id = reader->pending_id;
}

static void
replay_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	const SkippedItem *skipped = &nth_refetch(chunk, refetches_within(chunk, ordinal))->skipped;

	origin->file = skipped->file;
	origin->line_number = skipped->line_number;
	origin->raw_line = skipped->raw_line;
	if (origin->raw_line == NULL && chunk->items[ordinal].values == NULL)
		origin->raw_line = json_to_string(skipped->item);
}

static const ReaderMethods replay_reader_methods = {
	.seek = replay_seek,
	.read = replay_read,
	.checkpoint = replay_checkpoint,
	.advance = replay_advance,
	.locate = replay_locate,
};

Reader *
replay_reader_create(Reader *source, int64 execution_id)
{
	ReplayReader *reader = palloc0(sizeof(ReplayReader));

	reader->base = *source;
	reader->base.methods = &replay_reader_methods;
	reader->source = source;
	reader->execution_id = execution_id;
	return &reader->base;
}
