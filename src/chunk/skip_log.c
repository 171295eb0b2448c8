/*
 * skip_log.c
 *		Recording the items that a chunk left out, and naming items in errors.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/json.h"
#include "chunk/skip_log.h"
#include "replay/refetch.h"
#include "repository/skips.h"
#include "step/listeners.h"

#define RECORDS_PER_BATCH 500

static const char *const phase_names[] = {
	[PHASE_READ] = "read", [PHASE_PROCESS] = "process", [PHASE_WRITE] = "write"
};

static ItemOrigin
locate_item(Reader *reader, Chunk *chunk, int ordinal)
{
	ItemOrigin	origin = {0};

	reader_locate(reader, chunk, ordinal, &origin);
	return origin;
}

char *
describe_item(Reader *reader, Chunk *chunk, int ordinal)
{
	const ChunkItem *item = &chunk->items[ordinal];
	ItemOrigin	origin = locate_item(reader, chunk, ordinal);
	char	   *text = item->values ? item_to_string(reader->desc, item) : clip_for_message(origin.raw_line);

	if (origin.file == NULL)
		return psprintf("item %s", text);
	return psprintf("item at line %lld of file \"%s\": %s", (long long) origin.line_number, origin.file, text);
}

static SkipRecord
make_record(const Skipping *skipping, int ordinal)
{
	Reader	   *reader = skipping->pipeline->reader;
	const ChunkItem *item = &skipping->chunk->items[ordinal];
	ItemOrigin	origin = locate_item(reader, skipping->chunk, ordinal);

	if (reader->replays_groups && item->tied)
	{
		JsonBuilder tie;

		json_begin(&tie);
		json_put_bool(&tie, LOCATOR_IS_TIED, true);
		origin.locator = json_merge(origin.locator, json_finish(&tie));
	}
	return (SkipRecord) {
		.phase = phase_names[skip_phase(item, skipping->verdicts[ordinal])],
		.item = item->values ? item_to_object(reader->desc, item) : NULL,
		.locator = origin.locator,
		.file = origin.file,
		.line_number = origin.line_number,
		.raw_line = origin.raw_line,
		.error = skipping->verdicts[ordinal]->error,
	};
}

static void
notify_of_skip(StepRun *step, const SkipRecord *record)
{
	JsonBuilder fields;

	json_begin(&fields);
	json_put_text(&fields, "phase", record->phase);
	json_put_child(&fields, "item", record->item);
	json_put_text(&fields, "raw_line", record->raw_line);
	if (record->line_number > 0)
		json_put_int(&fields, "line_number", record->line_number);
	notify_step_listeners(step, EVENT_ON_SKIP,
						  json_merge(json_finish(&fields), error_to_json(record->error)));
}

void
log_skips(const Skipping *skipping)
{
	StepRun    *step = skipping->step;
	MemoryContext batch_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride skip records",
														ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(batch_context);

	for (int next = 0; next < skipping->settled;)
	{
		SkipRecord *records = palloc(RECORDS_PER_BATCH * sizeof(SkipRecord));
		int			count = 0;

		for (; next < skipping->settled && count < RECORDS_PER_BATCH; next++)
			if (skipping->verdicts[next] != NULL)
				records[count++] = make_record(skipping, next);

		/* In a replay, the item has its record already. */
		if (count > 0 && !step_is_replay(step))
			skips_store(step->partition, step->job->execution->job_id, records, count);
		for (int i = 0; step_listens(step, EVENT_ON_SKIP) && i < count; i++)
			notify_of_skip(step, &records[i]);
		MemoryContextReset(batch_context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(batch_context);
}
