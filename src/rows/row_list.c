/*
 * row_list.c
 *		Reading a step's rows from a list that was stored when it began.
 *
 * Bounds and positions are row numbers.  Parts end where windows end, so each
 * block has one reader, which deletes it once its rows are done.  A list without
 * passes has a window for each block, and is read straight through.  With
 * passes, the position also has the next row of each window that is open.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/values.h"
#include "exec/fast_paths.h"
#include "pg_stride.h"
#include "query/parse.h"
#include "replay/refetch.h"
#include "rows/row_list.h"

typedef struct ListPosition
{
	MemoryContext format_context;
	BlockFormat *format;
	Jsonb	   *bounds;
	int64		list_id;
	bool		has_passes;
	int64		next_row;		/* committed; with passes, the first of the unopened windows */
	int64		end_row;
	PassSchedule schedule;

	/* Of the chunk read last. */
	int			window;			/* its index in the schedule; the count, if it is new */
	int64		first_row;
	int64		pending_row;
	TransactionId transaction;

	MemoryContext block_context;
	OpenBlock	block;
} ListPosition;

static const ReaderMethods row_list_methods;

RowList *
row_list_create(const char *way, TupleDesc columns, int shown_columns, const ItemEnvironment *environment)
{
	RowList    *list = palloc(sizeof(RowList));

	*list = (RowList) {
		.base = {.methods = &row_list_methods, .desc = leading_columns(columns, shown_columns), .lists_first = true},
		.columns = leading_columns(columns, columns->natts),
		.way = way,
		.position = palloc0(sizeof(ListPosition)),
		.environment = environment,
	};
	list->position->format_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride list format",
														   ALLOCSET_SMALL_SIZES);
	list->position->block_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride block",
														  ALLOCSET_DEFAULT_SIZES);
	block_format_create(columns);
	return list;
}

const char *
row_list_way(Jsonb *bounds)
{
	if (!json_has_key(bounds, "materialized"))
		return NULL;
	return json_has_key(bounds, "way") ? json_text(bounds, "way") : STORED_RESULT;
}

TupleDesc
row_list_columns(Jsonb *bounds)
{
	const char *definitions = json_text(bounds, "columns");

	return definitions[0] != '\0' ? parse_column_definitions(definitions) : CreateTemplateTupleDesc(0);
}

static char *
describe_columns(TupleDesc columns)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < columns->natts; i++)
		appendStringInfo(&list, "%s%s %s", i > 0 ? ", " : "",
						 quote_identifier(NameStr(TupleDescAttr(columns, i)->attname)),
						 format_type_be_qualified(TupleDescAttr(columns, i)->atttypid));
	return list.data;
}

static void
put_rows(JsonBuilder *builder, const char *name, const int64 *rows, int count)
{
	List	   *texts = NIL;

	for (int i = 0; i < count; i++)
		texts = lappend(texts, psprintf(INT64_FORMAT, rows[i]));
	json_put_texts(builder, name, texts);
}

/* Each part gets about as many of the unopened rows, and a share of the open windows. */
static List *
cut_into_parts(Jsonb *list_bounds, int64 first_row, int64 end_row, const PassSchedule *schedule, int workers)
{
	int64		list_id = json_int(list_bounds, "materialized", 0);
	int64		start = first_row;
	List	   *bounds = NIL;

	/* With passes, a worker needs many windows of its own to turn to. */
	int			parts = workers == 1 || json_bool(list_bounds, "passes", false) ? workers : workers * PARTS_PER_WORKER;

	for (int part = 0; part < parts; part++)
	{
		int64		aim = first_row + (end_row - first_row) * (part + 1) / parts;
		int64		end = aim <= start ? start : aim == end_row ? end_row : materialized_window_end(list_id, aim - 1);
		int64		open[MAX_OPEN_WINDOWS];
		int			count = 0;
		JsonBuilder range;

		for (int i = part; i < schedule->count; i += parts)
			open[count++] = schedule->windows[i].next_row;
		if (end == start && count == 0 && (bounds != NIL || part < parts - 1))
			continue;
		json_begin(&range);
		json_put_int(&range, "first", start);
		json_put_int(&range, "end", end);
		put_rows(&range, "open", open, count);
		bounds = lappend(bounds, json_merge(list_bounds, json_finish(&range)));
		start = end;
	}
	return bounds;
}

static List *
list_divide(Reader *base, int workers)
{
	RowList    *list = (RowList *) base;
	ListBuilder *builder = list_builder_create(list->columns, list->passes, list->environment);
	int64		rows;
	JsonBuilder bounds;

	list->fill(list, builder);
	json_begin(&bounds);
	json_put_int(&bounds, "materialized", list_builder_finish(builder, &rows));
	json_put_text(&bounds, "way", list->way);
	json_put_text(&bounds, "columns", describe_columns(list->columns));
	json_put_bool(&bounds, "packed", true);
	json_put_bool(&bounds, "passes", list->passes.count > 1);
	base->total = (double) (list->environment->list_tally ? list->environment->list_tally->rows : rows);
	return cut_into_parts(json_finish(&bounds), 0, rows, palloc0(sizeof(PassSchedule)), workers);
}

static List *
list_divide_rest(Reader *base, int workers)
{
	ListPosition *position = ((RowList *) base)->position;

	return cut_into_parts(position->bounds, position->next_row, position->end_row, &position->schedule, workers);
}

static bool
have_same_names(TupleDesc a, TupleDesc b)
{
	for (int i = 0; a->natts == b->natts && i < a->natts; i++)
		if (strcmp(NameStr(TupleDescAttr(a, i)->attname), NameStr(TupleDescAttr(b, i)->attname)) != 0)
			return false;
	return a->natts == b->natts;
}

static void
list_seek(Reader *base, Jsonb *bounds, Jsonb *checkpoint)
{
	RowList    *list = (RowList *) base;
	ListPosition *position = list->position;
	TupleDesc	stored;
	MemoryContext caller;

	check_bounds_mark(bounds, "materialized");
	if (!have_same_names(stored = row_list_columns(bounds), list->columns))
		report_unfit_checkpoint(psprintf("The stored rows have the columns (%s), and the step now has (%s).",
										 json_text(bounds, "columns"), describe_columns(list->columns)));
	MemoryContextReset(position->format_context);
	caller = MemoryContextSwitchTo(position->format_context);
	position->format = block_format_for_reading(stored, json_bool(bounds, "packed", false), list->columns);
	position->bounds = json_copy(bounds, position->format_context);
	MemoryContextSwitchTo(caller);

	position->list_id = json_int(bounds, "materialized", 0);
	position->has_passes = json_bool(bounds, "passes", false);
	position->next_row = json_int(checkpoint, "next", json_int(bounds, "first", 0));
	position->end_row = json_int(bounds, "end", 0);
	position->schedule.count = 0;
	foreach_ptr(char, row, json_texts(checkpoint ? checkpoint : bounds, "open"))
		note_window_progress(&position->schedule, position->schedule.count, pg_strtoint64(row), InvalidTransactionId);
	position->first_row = position->pending_row = position->next_row;
	position->block = (OpenBlock) {0};
}

static void
load_block(ListPosition *position, int64 row)
{
	MemoryContext caller;
	ResultBlock stored;

	if (row >= position->block.stored.first_row && row < position->block.stored.end_row)
		return;
	position->block = (OpenBlock) {0};
	MemoryContextReset(position->block_context);
	caller = MemoryContextSwitchTo(position->block_context);
	if (!materialized_find_block(position->list_id, row, &stored))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("materialized row %lld is missing", (long long) row + 1),
				 errhint("A dump must include the data of stride.materialized_block.")));
	position->block = block_open(&stored);
	MemoryContextSwitchTo(caller);
}

/* Returns the row after the last one read. */
static int64
read_rows(ListPosition *position, int64 end_row, Chunk *chunk)
{
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	int64		row = position->first_row;

	for (; row < end_row && (!chunk_is_full(chunk) || block_row_is_tied(position->format, &position->block, row)); row++)
	{
		load_block(position, row);
		block_decode_row(position->format, &position->block, row, chunk);
	}
	MemoryContextSwitchTo(caller);
	return row;
}

/* A chunk ends with its pass, since the next must find the pages pruned. */
static void
read_pass(ListPosition *position, Chunk *chunk)
{
	PassSchedule *schedule = &position->schedule;
	const ResultBlock *pass = &position->block.stored;
	int			window = choose_window(schedule, position->next_row < position->end_row);

	chunk->is_early = window == WAIT_FOR_HORIZON;
	position->window = window < 0 ? schedule->count : window;
	position->first_row = window < 0 ? position->next_row : schedule->windows[window].next_row;
	if (chunk->is_early)
		return;
	note_pass_of_update();
	load_block(position, position->first_row);
	chunk->is_last = read_rows(position, pass->end_row, chunk) == pass->window_end &&
		(window < 0 ? schedule->count == 0 && pass->window_end == position->end_row :
		 schedule->count == 1 && position->next_row == position->end_row);
}

static void
list_read(Reader *base, Chunk *chunk)
{
	ListPosition *position = ((RowList *) base)->position;

	position->first_row = position->next_row;
	if (position->has_passes && (position->next_row < position->end_row || position->schedule.count > 0))
		read_pass(position, chunk);
	else
		chunk->is_last = read_rows(position, position->end_row, chunk) == position->end_row;
}

static void
move_past_chunk(const ListPosition *position, PassSchedule *schedule, int64 *next_row)
{
	const ResultBlock *pass = &position->block.stored;

	if (position->pending_row == position->first_row)
		return;
	if (!position->has_passes)
	{
		*next_row = position->pending_row;
		return;
	}
	if (position->window == schedule->count)
		*next_row = pass->window_end;
	if (position->pending_row == pass->window_end)
		close_window(schedule, position->window);
	else
		note_window_progress(schedule, position->window, position->pending_row,
							 position->pending_row == pass->end_row ? position->transaction : InvalidTransactionId);
}

static Jsonb *
list_checkpoint(Reader *base, Chunk *chunk, int count)
{
	ListPosition *position = ((RowList *) base)->position;
	const ResultBlock *block = &position->block.stored;
	PassSchedule schedule = position->schedule;
	int64		next_row = position->next_row;
	int64		open[MAX_OPEN_WINDOWS] = {0};
	JsonBuilder checkpoint;

	position->pending_row = position->first_row + count;
	position->transaction = GetTopTransactionId();

	/* Only a chunk that reaches the end of a block has one to delete. */
	if (count > 0 && (position->first_row < block->first_row || position->pending_row >= block->end_row))
		materialized_delete_rows(position->list_id, position->first_row, position->pending_row);

	move_past_chunk(position, &schedule, &next_row);
	for (int i = 0; i < schedule.count; i++)
		open[i] = schedule.windows[i].next_row;
	json_begin(&checkpoint);
	json_put_int(&checkpoint, "next", next_row);
	if (position->has_passes)
		put_rows(&checkpoint, "open", open, schedule.count);
	return json_finish(&checkpoint);
}

static void
list_advance(Reader *base)
{
	ListPosition *position = ((RowList *) base)->position;

	move_past_chunk(position, &position->schedule, &position->next_row);
}

static char *
list_describe(Reader *base, Chunk *chunk)
{
	long long	first_row = ((RowList *) base)->position->first_row;

	return psprintf("rows %lld to %lld", first_row + 1, first_row + chunk->count);
}

static void
list_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	locate_with_hidden(base, ((RowList *) base)->columns, chunk, ordinal, origin);
}

static void
list_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	refetch_with_hidden(base, ((RowList *) base)->columns, refetches, count, chunk);
}

static const ReaderMethods row_list_methods = {
	.divide = list_divide,
	.divide_rest = list_divide_rest,
	.seek = list_seek,
	.read = list_read,
	.checkpoint = list_checkpoint,
	.advance = list_advance,
	.describe = list_describe,
	.locate = list_locate,
	.refetch = list_refetch,
};
