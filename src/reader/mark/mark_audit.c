/*
 * mark_audit.c
 *		Noticing that rows have arrived behind a mark, or are going to.
 *
 * A sequence can be restarted, a clock set back, a default overridden, and a lag
 * exceeded.  While the sequence or the clock is behind the mark, that is plain to
 * see.  Otherwise only the rows tell.  So once the late rows up to some key are
 * in, that key is sealed with a horizon, and each run looks for rows that later
 * transactions have written up to it.  The run's own horizon then replaces those
 * of the seals that it has checked.
 *
 * A rewrite of the table gives all rows new transaction ids, as does a copy that
 * takes its place.  There we go by whether the sequence was restarted or the
 * table reloaded.
 *
 * All this goes by traces that do not last.  It finds what census.c cannot: a new
 * row that has the primary key of one that was deleted since its last pass.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/values.h"
#include "effects/row_samples.h"
#include "effects/table_state.h"
#include "pg_stride.h"
#include "query/tree.h"
#include "reader/mark/key_probes.h"
#include "reader/mark/mark_audit.h"
#include "reader/mark/stray_check.h"
#include "repository/open_transactions.h"
#include "repository/store.h"
#include "rows/table_keys.h"

#define NEVER_READ "New rows would arrive behind the mark, and would never be read."
#define SET_MARK_HINT "Say where to go on with stride.set_mark()."

typedef struct SequenceState
{
	int64		last;
	bool		is_called;
	int64		file;
	const char *definition;
} SequenceState;

/* The job's role need have no right to the sequence, and pg_sequence_last_value() hides a RESTART's value. */
static SequenceState
read_sequence(Oid id)
{
	Relation	sequence = relation_open(id, AccessShareLock);
	Form_pg_sequence form = (Form_pg_sequence) GETSTRUCT(SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(id)));
	TupleTableSlot *row = table_slot_create(sequence, NULL);
	TableScanDesc scan = table_beginscan(sequence, GetActiveSnapshot(), 0, NULL);
	SequenceState state = {
		.file = RelationGetRelFileNumber(sequence),
		.definition = psprintf("%u %lld %lld", id, (long long) form->seqincrement, (long long) form->seqmax)
	};

	if (!table_scan_getnextslot(scan, ForwardScanDirection, row))
		elog(ERROR, "sequence %u has no row", id);
	slot_getallattrs(row);
	state.last = DatumGetInt64(row->tts_values[SEQ_COL_LASTVAL - 1]);
	state.is_called = DatumGetBool(row->tts_values[SEQ_COL_CALLED - 1]);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	relation_close(sequence, AccessShareLock);
	return state;
}

static char *
sequence_name(const RisingKey *key)
{
	return value_to_text(ObjectIdGetDatum(key->sequence), REGCLASSOID);
}

static void
check_sequence_is_past(const RisingKey *key, const char *value, const char *what, const char *hint)
{
	SequenceState sequence = read_sequence(key->sequence);

	if (sequence.last < pg_strtoint64(value) || (sequence.last == pg_strtoint64(value) && !sequence.is_called))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("sequence %s has not reached %s, which is %s", sequence_name(key), value, what),
				 errdetail(NEVER_READ),
				 errhint("%s", hint)));
}

void
audit_highest_key(const RisingKey *key, const char *highest)
{
	if (key->source == KEY_FROM_SEQUENCE)
		check_sequence_is_past(key, highest, "the key of a row",
							   "Move the sequence on with setval().  If the application chooses the keys, give the reader a lag.");
}

/* A mark that a user has set may lie in the future, so the clock must also be behind the last run. */
static void
check_clock_is_past(const Mark *mark)
{
	TimestampTz now = GetCurrentTimestamp();

	if (now < mark->checked_at && now <= DatumGetTimestampTz(value_from_text(mark->value, TIMESTAMPTZOID, -1)))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("server's clock has been set back behind %s, which is the step's mark", mark->value),
				 errdetail(NEVER_READ),
				 errhint("Correct the clock.  " SET_MARK_HINT)));
}

/* RESTART gives a sequence a new file.  So do most other changes to it. */
static bool
sequence_was_restarted(const RisingKey *key, Jsonb *evidence)
{
	SequenceState sequence;

	if (key->source != KEY_FROM_SEQUENCE || !json_has_key(evidence, "sequence"))
		return false;
	sequence = read_sequence(key->sequence);
	return strcmp(sequence.definition, json_text(evidence, "sequence")) == 0 &&
		sequence.file != json_int(evidence, "sequence_file", 0);
}

/* Some kinds of rewrite are taken for a reload, though the rows are as they were. */
static const char *
table_change(const StraySearch *search, Jsonb *state)
{
	const char *change = table_state_change(state, search->key->column.table, true);
	List	   *samples = json_children(state, "any");
	List	   *relations = NIL;

	if (change == NULL || samples == NIL || !changed_heaps_include(search->heaps, HEAP_IS_REWRITTEN))
		return change;
	foreach_ptr(ChangedHeap, heap, search->heaps)
		relations = lappend(relations, heap->relation);
	return find_samples(relations, samples, 1) ? NULL : change;
}

static void
check_not_reloaded(const StraySearch *search, const Mark *mark)
{
	const RisingKey *key = search->key;
	bool		was_restarted = sequence_was_restarted(key, mark->evidence);
	const char *change = was_restarted ? NULL : table_change(search, json_child(mark->evidence, "table"));

	if ((was_restarted || change != NULL) && probe_highest_key(key, NULL, mark->value) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 was_restarted ? errmsg("sequence %s has been restarted since the step's mark was set", sequence_name(key)) :
				 errmsg("table \"%s\" %s since the step's mark was set", get_rel_name(key->column.table), change),
				 errdetail("Rows with keys up to %s may be new, and would never be read.", mark->value),
				 errhint(SET_MARK_HINT)));
}

static bool
reads_whole_table(const RisingKey *key)
{
	foreach_ptr(Query, query, query_find((Node *) key->keyed->analyzed, T_Query))
	{
		FromExpr   *from = query->jointree;

		if (from->quals != NULL || query->havingQual != NULL || list_length(from->fromlist) != 1 ||
			!IsA(linitial(from->fromlist), RangeTblRef))
			return false;
	}
	return check_enable_rls(key->column.table, InvalidOid, true) != RLS_ENABLED;
}

/*
 * A stray row is known to be the reader's by its key.  That fails where the
 * application counts for each tenant apart, and the reader has one of them.
 */
static bool
can_be_audited(const RisingKey *key)
{
	if (key->source != KEY_IS_LAGGING_VALUE || OidIsValid(key->sequence) || reads_whole_table(key))
		return true;
	foreach_ptr(TableIndex, index, table_indexes(key->column.table))
	{
		if (index->is_unique && list_length(index->columns) == 1 && linitial_int(index->columns) == key->column.column)
			return true;
	}
	return false;
}

static Jsonb *
make_seal(const char *through)
{
	return through != NULL ? json_with_text(json_with_child(NULL, "horizon", horizon_store(horizon_now())), "through", through) : NULL;
}

/* For a mark that no run has moved to where it is.  A user may have set it ahead of the rows. */
static Jsonb *
seal_if_settled(const RisingKey *key, const char *value)
{
	LateRows   *late;

	if (value == NULL || key->source == KEY_IS_LAGGING_VALUE)
		return NULL;
	if (key->source != KEY_FROM_SEQUENCE)
		value = rising_key_lower(key, value, rising_key_before(key, GetCurrentTimestamp()));
	else
	{
		SequenceState sequence = read_sequence(key->sequence);

		if (!sequence.is_called)
			return NULL;
		value = psprintf(INT64_FORMAT, Min(pg_strtoint64(value), sequence.last));
	}
	late_rows_poll(late = late_rows_create(key, value));
	return make_seal(late->all_in_through);
}

/* Adds a stored seal, if there is one, and raises "highest" to it. */
static void
add_seal(StraySearch *search, const Mark *mark, Jsonb *stored, const char **highest)
{
	const RisingKey *key = search->key;
	const char *through = rising_key_lower(key, json_text(stored, "through"), mark->value);
	Seal	   *seal;

	if (through == NULL)
		return;
	seal = palloc(sizeof(Seal));
	*seal = (Seal) {value_from_text(through, key->type, -1), horizon_load(json_child(stored, "horizon"))};
	search->seals = lappend(search->seals, seal);
	*highest = rising_key_higher(key, *highest, through);
}

/* Returns the highest value that they cover, or NULL. */
static const char *
load_seals(StraySearch *search, const Mark *mark)
{
	const char *highest = NULL;

	add_seal(search, mark, mark->evidence, &highest);
	add_seal(search, mark, json_child(mark->evidence, "seal"), &highest);
	search->seal_of_heaps = search->seals != NIL ? llast(search->seals) : NULL;
	return highest;
}

/* Returns where the next search must begin in the WAL, to find the rows of the transactions that are still open. */
static XLogRecPtr
check_no_strays(StraySearch *search, const Mark *mark)
{
	XLogRecPtr	wal_start = (XLogRecPtr) json_int(mark->evidence, "wal_start", 0);
	const Stray *stray;

	search->until = horizon_of_queries();
	search->oldest_writer = PG_INT64_MAX;
	changed_pages_find(search->heaps, search->since, wal_start);
	if ((stray = find_stray(search, XLogRecPtrIsInvalid(wal_start) ? search->since->lsn : wal_start)) != NULL)
	{
		/* That says more, if it is so. */
		if (changed_heaps_include(search->heaps, HEAP_IS_REFILED))
			check_not_reloaded(search, mark);
		report_stray(search->key, stray, mark->value);
	}
	if (search->oldest_writer == PG_INT64_MAX)
		return search->until->lsn;
	return search->oldest_writer >= search->since->next_xid ? search->since->lsn : wal_start;
}

/* The same, when nothing is sealed. */
static XLogRecPtr
begin_watching(StraySearch *search)
{
	search->until = horizon_now();
	if (search->until->running != NIL && transactions_writing(find_all_inheritors(search->key->column.table, NoLock, NULL)) != NIL)
		return InvalidXLogRecPtr;
	return search->until->lsn;
}

static Jsonb *
take_table_state(const RisingKey *key)
{
	return table_state_take(key->column.table, (TableRole) {.is_source = true}, NULL);
}

static Jsonb *
make_evidence(const StraySearch *search, const char *through, XLogRecPtr wal_start, Jsonb *table)
{
	const RisingKey *key = search->key;
	JsonBuilder evidence;

	json_begin(&evidence);
	json_put_text(&evidence, "database", store_database());
	json_put_int(&evidence, "oid", key->column.table);
	json_put_int(&evidence, "column", key->column.column);
	json_put_child(&evidence, "files", changed_heaps_files(search->heaps));
	json_put_child(&evidence, "deletes", changed_heaps_deletes(search->heaps));
	json_put_child(&evidence, "table", table);
	json_put_child(&evidence, "horizon", horizon_store(search->until));
	json_put_text(&evidence, "through", through);
	json_put_int(&evidence, "wal_start", (int64) wal_start);
	if (key->source == KEY_FROM_SEQUENCE)
	{
		SequenceState sequence = read_sequence(key->sequence);

		json_put_text(&evidence, "sequence", sequence.definition);
		json_put_int(&evidence, "sequence_file", sequence.file);
	}
	return json_finish(&evidence);
}

/* Transaction ids mean nothing in a restored copy of the database. */
static bool
has_evidence(const Mark *mark)
{
	return mark->value != NULL && json_has_key(mark->evidence, "horizon") &&
		strcmp(json_text(mark->evidence, "database"), store_database()) == 0;
}

static void
audit_rows(const RisingKey *key, Mark *mark)
{
	bool		is_same_table = has_evidence(mark) && json_int(mark->evidence, "oid", 0) == key->column.table;
	StraySearch search = {key};
	const char *through = NULL;
	bool		keeps_xmins;
	bool		keeps_files;
	bool		is_sealed;
	XLogRecPtr	wal_start;

	if (is_same_table)
	{
		search.since = horizon_load(json_child(mark->evidence, "horizon"));
		search.has_new_column = json_int(mark->evidence, "column", 0) != key->column.column;
		search.deletes = json_child(mark->evidence, "deletes");
		through = load_seals(&search, mark);
	}
	search.heaps = changed_heaps_open(key->column.table, is_same_table ? json_child(mark->evidence, "files") : NULL, search.since);
	keeps_xmins = is_same_table && !changed_heaps_include(search.heaps, HEAP_IS_REWRITTEN);
	keeps_files = keeps_xmins && !changed_heaps_include(search.heaps, HEAP_IS_REFILED);

	/* Any ALTER SEQUENCE looks like a restart, so that counts only where the rows cannot tell. */
	is_sealed = through != NULL && !rising_key_is_below(key, through, mark->value);
	if (has_evidence(mark) && (!keeps_xmins || (!keeps_files && !is_sealed && sequence_was_restarted(key, mark->evidence))))
		check_not_reloaded(&search, mark);

	wal_start = through != NULL ? check_no_strays(&search, mark) : begin_watching(&search);
	mark->evidence = make_evidence(&search, through, wal_start,
								   keeps_files ? json_child(mark->evidence, "table") : take_table_state(key));
	if (through == NULL)
		mark->evidence = json_with_child(mark->evidence, "seal", seal_if_settled(key, mark->value));
	changed_heaps_close(search.heaps);
}

void
mark_audit(const RisingKey *key, Mark *mark)
{
	if (mark->value != NULL && key->source == KEY_FROM_SEQUENCE)
		check_sequence_is_past(key, mark->value, "the step's mark",
							   "Move the sequence on with setval(), or the mark back with stride.set_mark().");
	else if (mark->value != NULL && key->source == KEY_FROM_CLOCK)
		check_clock_is_past(mark);
	if (can_be_audited(key))
		audit_rows(key, mark);
	else
		mark->evidence = NULL;
}

void
mark_audit_seal(const RisingKey *key, Mark *mark, const char *through)
{
	if (mark->evidence != NULL)
		mark->evidence = json_with_child(json_with_child(mark->evidence, "seal", make_seal(through)), "table", take_table_state(key));
}

void
mark_audit_set(const RisingKey *key, Mark *mark)
{
	mark->evidence = NULL;
	if (can_be_audited(key))
		audit_rows(key, mark);
}

const char *
mark_audit_sealed(const RisingKey *key, const Mark *mark)
{
	const char *latest = json_text(json_child(mark->evidence, "seal"), "through");

	return rising_key_lower(key, rising_key_higher(key, json_text(mark->evidence, "through"), latest), mark->value);
}
