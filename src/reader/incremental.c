/*
 * incremental.c
 *		Reading each row of a query once, over all the runs of a step.
 *
 * What is left to read is kept with the mark, as unread ranges, and a part of
 * the step only names some of those.  A chunk locks its range, reads from where
 * that now begins, and shortens it in the same transaction.  So any instance can
 * go on with what another has left, even while that one runs.
 *
 * A range is made before its late rows are in.  Until they are, it is read only
 * as far as none can still arrive, and only once the mark is sealed that far.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/errors.h"
#include "base/json.h"
#include "pg_stride.h"
#include "reader/incremental.h"
#include "reader/mark/census_watch.h"
#include "reader/mark/changed_pages.h"
#include "reader/mark/key_mark.h"
#include "reader/mark/key_probes.h"
#include "rows/key_bounds.h"

/* Fewer rows than this are not worth another worker. */
#define MIN_ROWS_TO_SHARE 2000

#define MAX_POLL_INTERVAL_MS 200

typedef struct Incremental
{
	Reader		base;
	Reader	   *source;
	const RisingKey *key;
	const ItemEnvironment *environment;
	MemoryContext context;
	LateRows   *late;			/* NULL until a range needs it */
	char	   *all_in_through; /* as of its last poll; or NULL */
	int			poll_interval_ms;

	/* Of the part. */
	Jsonb	   *bounds;
	int			ranges_done;
	Jsonb	   *watch;			/* see census_watch.h */
	bool		watch_is_behind;	/* perhaps by more than a chunk has time for */

	/* The keys that the source has yet to read; NULL if it must seek. */
	Jsonb	   *source_after;
	Jsonb	   *source_through;
	TransactionId fetched_in;	/* the chunk, yet to commit, in which it may have fetched rows for later ones */

	/* Of the chunk being read.  The range is NULL if none was left. */
	UnreadRange *range;
	int			range_number;	/* among those of the part */
	ChunkRead	read;
	TransactionId members_of;	/* the transaction in which its members were found */
	Jsonb	   *next_watch;
	bool		ends_source;
	bool		ends_range;
} Incremental;

/* The key of the reader whose query this process is running, or NULL. */
static const RisingKey *querying_key;

RisingKey *
incremental_key(KeyedQuery *keyed, Jsonb *definition)
{
	if (json_bool(definition, "incremental", false))
		return rising_key_create(keyed, definition);
	if (json_member(definition, "lag") != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("lag is only for a reader with incremental => true")));
	return NULL;
}

void
incremental_check_param(const char *name)
{
	if (querying_key != NULL && !json_has_key(key_mark_params(querying_key), name))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("incremental reader cannot read parameter \"%s\" only through stride.param()", name),
				 errdetail("All values of the parameter would share one mark, and would miss each other's rows."),
				 errhint("Use params.%s in the reader's query, for instance as an argument of the function.",
						 quote_identifier(name))));
}

/* Runs an action that may run the reader's query. */
static void
query_source(const Incremental *reader, Action action, void *arg)
{
	querying_key = reader->key;
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		querying_key = NULL;
	}
	PG_END_TRY();
}

static void
note_all_in_through(Incremental *reader, const char *value)
{
	if (reader->all_in_through != NULL)
		pfree(reader->all_in_through);
	reader->all_in_through = value ? MemoryContextStrdup(reader->context, value) : NULL;
}

/* "target" is the end of the step's last range. */
static Jsonb *
make_bounds(int64 mark_id, const char *target, List *range_ends)
{
	JsonBuilder bounds;

	json_begin(&bounds);
	json_put_int(&bounds, "mark", mark_id);
	json_put_text(&bounds, "target", target);
	json_put_children(&bounds, "unread", range_ends);
	return json_finish(&bounds);
}

/* Returns the ends of the ranges that it has become.  One that a chunk is reading stays whole, since that chunk may need our locks. */
static List *
cut_range(const RisingKey *key, int64 mark_id, Jsonb *through, int parts)
{
	UnreadRange *range = unread_range_lock_if_free(mark_id, through);
	List	   *cuts = NIL;

	if (range != NULL && probe_has_more_rows(key, range_end_value(range->after), range_end_value(through), MIN_ROWS_TO_SHARE))
	{
		KeyRange	keys = {range_end_load(key, range->after), false, range_end_load(key, through)};

		foreach_ptr(Key, cut, keyed_query_cuts(key->keyed, parts, &keys))
			cuts = lappend(cuts, range_end_store(key, *cut));
		unread_range_cut(mark_id, range, cuts);
	}
	return lappend(cuts, through);
}

static List *
share_ranges(const RisingKey *key, int64 mark_id, const char *target, List *range_ends, int workers)
{
	int			parts = workers * PARTS_PER_WORKER / Max(list_length(range_ends), 1);
	List	   *bounds = NIL;

	foreach_ptr(Jsonb, through, workers > 1 ? range_ends : NIL)
	{
		foreach_ptr(Jsonb, end, parts > 1 ? cut_range(key, mark_id, through, parts) : list_make1(through))
			bounds = lappend(bounds, make_bounds(mark_id, target, list_make1(end)));
	}
	return bounds != NIL ? bounds : list_make1(make_bounds(mark_id, target, range_ends));
}

typedef struct Division
{
	Incremental *reader;
	int			workers;
	List	   *bounds;
} Division;

static void
take_new_rows(void *arg)
{
	Division   *division = arg;
	Incremental *reader = division->reader;
	MarkedWork	work = key_mark_take_new_rows(reader->key, reader->environment, reader->context);
	List	   *range_ends = NIL;

	reader->late = work.late;
	note_all_in_through(reader, work.late != NULL ? work.late->all_in_through : NULL);
	reader->base.total = 0;
	foreach_ptr(UnreadRange, range, work.ranges)
	{
		range_ends = lappend(range_ends, range->through);
		reader->base.total += probe_estimated_rows(reader->key, range_end_value(range->after), range_end_value(range->through));
	}
	division->bounds = share_ranges(reader->key, work.mark->id, work.mark->value, range_ends, division->workers);
}

static List *
incremental_divide(Reader *base, int workers)
{
	Division	division = {(Incremental *) base, workers};

	query_source(division.reader, take_new_rows, &division);
	return division.bounds;
}

static List *
incremental_divide_rest(Reader *base, int workers)
{
	Incremental *reader = (Incremental *) base;

	return share_ranges(reader->key, json_int(reader->bounds, "mark", 0), json_text(reader->bounds, "target"),
						list_copy_tail(json_children(reader->bounds, "unread"), reader->ranges_done), workers);
}

static void
incremental_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	Incremental *reader = (Incremental *) base;

	check_bounds_mark(bounds, "unread");
	json_replace(&reader->bounds, bounds, reader->context);
	json_replace(&reader->source_through, NULL, reader->context);
	reader->ranges_done = 0;
	reader->range = NULL;
	if (reader->environment->list_tally != NULL)
		return;
	json_replace(&reader->watch, census_watch_begin(reader->key, reader->environment), reader->context);
	reader->watch_is_behind = position != NULL && reader->watch != NULL;
}

static int
compare_ends(const RisingKey *key, Jsonb *a, Jsonb *b)
{
	Key			first = range_end_load(key, a);
	Key			second = range_end_load(key, b);

	if (first.values == NULL || second.values == NULL)
		return (first.values != NULL) - (second.values != NULL);
	return keyset_compare(key->keyed->keyset, first, second);
}

/* How far the range can be read now, or NULL.  A group must not be cut short. */
static Jsonb *
readable_end(Incremental *reader, UnreadRange *range)
{
	const RisingKey *key = reader->key;
	Jsonb	   *end;

	/* A dry run keeps nothing, and need not wait. */
	range->is_settled |= reader->late != NULL && reader->late->are_all_in;
	if (range->is_settled || reader->environment->list_tally != NULL)
		return range->through;
	if (reader->environment->needs_order)
		return NULL;
	end = range_end_store(key, rising_key_at(key, reader->all_in_through));
	if (compare_ends(key, end, range->after) <= 0)
		return NULL;
	return compare_ends(key, end, range->through) < 0 ? end : range->through;
}

/* A number that a committed row has is in no open transaction's hands. */
static void
poll_late_rows(void *arg)
{
	Incremental *reader = arg;
	const RisingKey *key = reader->key;
	const char *sealed = mark_sealed(json_int(reader->bounds, "mark", 0));
	const char *through;

	if (reader->late == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->context);

		reader->late = late_rows_create(key, json_required_text(reader->bounds, "target"));
		MemoryContextSwitchTo(caller);
	}
	late_rows_poll(reader->late);
	through = key->source == KEY_FROM_SEQUENCE && !reader->late->are_all_in ? probe_first_gap(key, sealed) :
		reader->late->all_in_through;
	if (rising_key_is_below(key, sealed, through))
		key_mark_seal(key, reader->environment, through);
	note_all_in_through(reader, through);
}

static ChunkWait
incremental_poll(Reader *base)
{
	Incremental *reader = (Incremental *) base;

	if (reader->watch_is_behind)
	{
		json_replace(&reader->watch, census_watch_renew(reader->key, reader->environment), reader->context);
		reader->watch_is_behind = false;
		return (ChunkWait) {0};
	}
	query_source(reader, poll_late_rows, reader);
	if (reader->watch == NULL)
		json_replace(&reader->watch, census_watch_begin(reader->key, reader->environment), reader->context);
	reader->poll_interval_ms = reader->late->are_all_in ? 0 : Min(2 * reader->poll_interval_ms + 1, MAX_POLL_INTERVAL_MS);
	return (ChunkWait) {reader->late->waiting_for, reader->late->awaited_pid, reader->poll_interval_ms};
}

/* Returns false if nothing of the range can be read yet. */
static bool
position_source(Incremental *reader, UnreadRange *range)
{
	const RisingKey *key = reader->key;
	Jsonb	   *end;
	KeyRange	keys;

	/* The watch has not seen what a chunk that rolled back failed to find. */
	if (TransactionIdIsValid(reader->fetched_in) && reader->fetched_in != GetTopTransactionId())
		json_replace(&reader->source_through, NULL, reader->context);
	if (!reader->source->reads_once)
		reader->fetched_in = GetTopTransactionId();
	if (reader->source_through != NULL && json_equal(reader->source_after, range->after) &&
		compare_ends(key, reader->source_through, range->through) <= 0)
		return true;
	if (strcmp(range->signature, keyed_query_signature(key->keyed)) != 0)
		report_unfit_checkpoint(psprintf("The step was begun with the key (%s).", range->signature));
	if ((end = readable_end(reader, range)) == NULL)
		return false;
	keys = (KeyRange) {range_end_load(key, range->after), false, range_end_load(key, end)};
	json_replace(&reader->source_through, NULL, reader->context);
	reader->fetched_in = GetTopTransactionId();
	reader->source->methods->seek(reader->source, linitial(key_bounds_of_range(key->keyed, &keys, 1)), NULL);
	json_replace(&reader->source_after, range->after, reader->context);
	json_replace(&reader->source_through, end, reader->context);
	reader->poll_interval_ms = 0;
	return true;
}

typedef struct Reading
{
	Incremental *reader;
	Chunk	   *chunk;
} Reading;

static void
read_first_range(void *arg)
{
	Incremental *reader = ((Reading *) arg)->reader;
	Chunk	   *chunk = ((Reading *) arg)->chunk;
	List	   *range_ends = json_children(reader->bounds, "unread");
	int64		mark_id = json_int(reader->bounds, "mark", 0);
	UnreadRange *range = NULL;
	int			number = reader->ranges_done;

	/* A chunk may read more than once, and the source may keep what it fetched the first time. */
	if (reader->members_of != GetTopTransactionId())
		reader->read.members = table_members(reader->key->column.table);
	reader->members_of = GetTopTransactionId();
	reader->range = NULL;
	while (number < list_length(range_ends) && (range = unread_range_lock(mark_id, list_nth(range_ends, number))) == NULL)
		number++;
	if (range == NULL)
		chunk->is_last = true;
	else if (reader->watch_is_behind || !position_source(reader, range))
		chunk->is_early = true;
	else
	{
		reader->source->methods->read(reader->source, chunk);
		reader->range = range;
		CommandCounterIncrement();
		reader->read = (ChunkRead) {
			mark_id, range_end_value(range->after), range_end_value(reader->source_through), range_end_value(llast(range_ends)),
			reader->read.members, GetCurrentCommandId(false)
		};
		reader->range_number = number;
		chunk->ends_stretch = chunk->is_last;
		chunk->is_last &= number == list_length(range_ends) - 1 && json_equal(reader->source_through, range->through);
	}
}

static void
incremental_read(Reader *base, Chunk *chunk)
{
	query_source((Incremental *) base, read_first_range, &(Reading) {(Incremental *) base, chunk});
}

/* The position is only shown: the range says where to go on. */
static Jsonb *
incremental_checkpoint(Reader *base, Chunk *chunk, int count)
{
	Incremental *reader = (Incremental *) base;
	UnreadRange *range = reader->range;
	Jsonb	   *position;

	if (range == NULL)
		return json_empty_object();
	position = reader->source->methods->checkpoint(reader->source, chunk, count);
	reader->ends_source = chunk->ends_stretch && count == chunk->count;
	reader->ends_range = reader->ends_source && json_equal(reader->source_through, range->through);
	range->after = reader->ends_source ? json_copy(reader->source_through, CurrentMemoryContext) :
		range_end_store(reader->key, key_load(position, "after", reader->key->keyed->keyset, CurrentMemoryContext));

	/* If this is interrupted, the census catches up between chunks. */
	reader->watch_is_behind = true;
	reader->next_watch = census_watch_chunk(reader->key, reader->environment, reader->watch, &reader->read);
	reader->watch_is_behind = false;
	if (reader->ends_range)
		unread_range_delete(json_int(reader->bounds, "mark", 0), range);
	else
		unread_range_save(json_int(reader->bounds, "mark", 0), range);
	return position;
}

static void
incremental_advance(Reader *base)
{
	Incremental *reader = (Incremental *) base;

	if (reader->range == NULL)
		return;
	reader->source->methods->advance(reader->source);
	reader->ranges_done = reader->range_number + reader->ends_range;
	json_replace(&reader->source_after, reader->range->after, reader->context);
	json_replace(&reader->watch, reader->next_watch, reader->context);
	reader->fetched_in = InvalidTransactionId;
	if (reader->ends_source)
		json_replace(&reader->source_through, NULL, reader->context);
	reader->range = NULL;
}

static char *
incremental_describe(Reader *base, Chunk *chunk)
{
	Reader	   *source = ((Incremental *) base)->source;

	return source->methods->describe(source, chunk);
}

static void
incremental_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	Reader	   *source = ((Incremental *) base)->source;

	source->methods->locate(source, chunk, ordinal, origin);
}

static const ReaderMethods incremental_methods = {
	.divide = incremental_divide,
	.divide_rest = incremental_divide_rest,
	.seek = incremental_seek,
	.read = incremental_read,
	.checkpoint = incremental_checkpoint,
	.advance = incremental_advance,
	.poll = incremental_poll,
	.describe = incremental_describe,
	.locate = incremental_locate,
};

/* A replay reads the rows that its items name, and leaves the mark alone. */
Reader *
incremental_create(Reader *source, const RisingKey *key, const ItemEnvironment *environment)
{
	Incremental *reader;

	if (environment->replay_id != 0)
		return source;
	reader = palloc(sizeof(Incremental));
	*reader = (Incremental) {*source, source, key, environment, CurrentMemoryContext};
	reader->base.methods = &incremental_methods;
	reader->base.inspected_table = key->column.table;
	reader->base.way = "The rows past the mark are read by ranges of the key.";
	return &reader->base;
}
