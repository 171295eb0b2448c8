/*
 * mark_audit.c
 *		Noticing that rows have arrived behind a mark, or are going to.
 *
 * A sequence can be restarted, a clock set back, and a default overridden.  While
 * the sequence or the clock is behind the mark, that is plain to see.  Once it has
 * passed the mark again, only the rows tell: some of those just behind the mark
 * were inserted after it was moved.  So a mark keeps the next transaction id of
 * that moment.
 *
 * A rewrite of the table gives all rows new transaction ids, as does a move to
 * another partition.  There we go by whether the sequence was restarted or the
 * table reloaded.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/values.h"
#include "effects/table_state.h"
#include "pg_stride.h"
#include "reader/key_probes.h"
#include "reader/mark_audit.h"
#include "repository/store.h"

/* How many of the rows behind the mark each run looks at. */
#define AUDITED_ROWS 100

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

Jsonb *
mark_evidence(const RisingKey *key, bool is_settled)
{
	JsonBuilder evidence;

	if (key->source != KEY_FROM_SEQUENCE && key->source != KEY_FROM_CLOCK)
		return NULL;
	json_begin(&evidence);
	json_put_text(&evidence, "database", store_database());
	json_put_text(&evidence, "storage", table_storage(key->column.table));
	json_put_int(&evidence, "next_xid", (int64) U64FromFullTransactionId(ReadNextFullTransactionId()));
	json_put_bool(&evidence, "is_settled", is_settled);
	if (key->source == KEY_FROM_SEQUENCE)
	{
		SequenceState sequence = read_sequence(key->sequence);

		json_put_text(&evidence, "sequence", sequence.definition);
		json_put_int(&evidence, "sequence_file", sequence.file);
		json_put_child(&evidence, "table", table_state_take(key->column.table, (TableRole) {.is_source = true}, NULL));
	}
	return json_finish(&evidence);
}

/* RESTART gives a sequence a new file.  So does a change of its type or its increment. */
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

/* A new version of an old row does not count. */
static bool
was_inserted_since(Relation table, ItemPointer place, int64 first_xid)
{
	HeapTupleData row = {.t_self = *place};
	Buffer		buffer;
	FullTransactionId next = ReadNextFullTransactionId();
	TransactionId xmin;
	bool		is_update;

	if (!heap_fetch(table, GetActiveSnapshot(), &row, &buffer, false))
		return false;
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	xmin = HeapTupleHeaderGetXmin(row.t_data);
	is_update = (row.t_data->t_infomask & HEAP_UPDATED) != 0;
	UnlockReleaseBuffer(buffer);
	return !is_update && TransactionIdIsNormal(xmin) &&
		(int64) U64FromFullTransactionId(next) - (uint32) (XidFromFullTransactionId(next) - xmin) >= first_xid;
}

/*
 * Late rows may have been due when the mark was moved, though not at its very
 * number.  A reader may leave out the rows whose keys the application chooses, so
 * those do not count, unless the sequence was restarted.
 */
static void
check_no_arrivals(const RisingKey *key, const Mark *mark, bool was_restarted)
{
	bool		is_settled = json_bool(mark->evidence, "is_settled", false);
	int64		first_xid = json_int(mark->evidence, "next_xid", 0);
	Relation	table = relation_open(key->column.table, AccessShareLock);

	foreach_ptr(PlacedKey, row, probe_last_rows(key, mark->value, is_settled ? AUDITED_ROWS : 1))
	{
		char	   *value = was_inserted_since(table, &row->place, first_xid) ? value_to_text(row->value, key->type) : NULL;

		if (value == NULL || !(is_settled || (key->source == KEY_FROM_SEQUENCE && strcmp(value, mark->value) == 0)) ||
			!(was_restarted || probe_has_key(key, value)))
			continue;
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("row with key %s was inserted behind the step's mark, which is %s", value, mark->value),
				 errdetail("No run would read it.  Either %s, or the application chose the key.",
						   key->source == KEY_FROM_SEQUENCE ? "the sequence was set back" : "the server's clock was set back"),
				 errhint(SET_MARK_HINT "  If the application chooses keys, give the reader a lag.")));
	}
	relation_close(table, NoLock);
}

static void
check_not_reloaded(const RisingKey *key, const Mark *mark, bool was_restarted)
{
	const char *change = was_restarted ? NULL : table_state_change(json_child(mark->evidence, "table"), key->column.table, true);

	if ((was_restarted || change != NULL) && probe_highest_key(key, NULL, mark->value) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 was_restarted ? errmsg("sequence %s has been restarted since the step's mark was set", sequence_name(key)) :
				 errmsg("table \"%s\" %s since the step's mark was set", get_rel_name(key->column.table), change),
				 errdetail("Rows with keys up to %s may be new, and would never be read.", mark->value),
				 errhint(SET_MARK_HINT)));
}

/* Returns false if the evidence is out of date. */
static bool
check_evidence(const RisingKey *key, const Mark *mark)
{
	bool		has_same_storage;
	bool		was_restarted;

	if (strcmp(json_text(mark->evidence, "database"), store_database()) != 0)
		return false;
	has_same_storage = strcmp(json_text(mark->evidence, "storage"), table_storage(key->column.table)) == 0;
	was_restarted = sequence_was_restarted(key, mark->evidence);
	if (has_same_storage && !has_subclass(key->column.table) && can_probe_last_rows(key))
		check_no_arrivals(key, mark, was_restarted);
	else if (was_restarted || (!has_same_storage && key->source == KEY_FROM_SEQUENCE))
		check_not_reloaded(key, mark, was_restarted);
	return has_same_storage && !was_restarted;
}

void
mark_audit(const RisingKey *key, Mark *mark)
{
	if (mark->value == NULL)
		return;
	if (key->source == KEY_FROM_SEQUENCE)
		check_sequence_is_past(key, mark->value, "the step's mark",
							   "Move the sequence on with setval(), or the mark back with stride.set_mark().");
	else if (key->source == KEY_FROM_CLOCK)
		check_clock_is_past(mark);
	else
		mark->evidence = NULL;
	if (mark->evidence != NULL && !check_evidence(key, mark))
		mark->evidence = mark_evidence(key, json_bool(mark->evidence, "is_settled", false));
}
