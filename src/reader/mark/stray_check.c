/*
 * stray_check.c
 *		Deciding whether a stray row is one that the reader would miss.
 *
 * A row that an UPDATE moves to another partition looks just like a new one.  Its
 * old version tells the difference until it is pruned, and the WAL for as long
 * as that is kept.  So a transaction may insert as many strays as it moved rows.
 * After that, only the statistics are left, which count a move as a delete.
 *
 * The reader may leave out the rows whose keys the application chooses, so the
 * other strays count only if it has their keys.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/values.h"
#include "reader/mark/key_probes.h"
#include "reader/mark/stray_check.h"

#define SET_MARK_HINT "Deal with the row yourself, and say where to go on with stride.set_mark()."

/* The rows of one transaction.  The pages and the WAL may each show only some. */
typedef struct Tally
{
	TransactionId xid;
	int64		in_pages[STRAY_KINDS];
	int64		in_wal[STRAY_KINDS];
} Tally;

typedef struct StrayCheck
{
	StraySearch *search;
	HTAB	   *tallies;
	bool		uses_wal;
	bool		may_be_moves;	/* for lack of WAL */
	bool		has_kind[STRAY_KINDS];

	/* The keys of one kind of stray that the reader is yet to be asked for. */
	StrayKind	kind;
	List	   *values;
	MemoryContext context;

	Stray	   *found;
} StrayCheck;

static void
count_stray(StrayKind kind, TransactionId xid, Datum value, void *arg)
{
	StrayCheck *check = arg;
	Tally	   *tally;
	bool		is_known;

	check->has_kind[kind] = true;
	if (kind == STRAY_ARRIVED || kind == STRAY_ATTACHED)
		return;
	tally = hash_search(check->tallies, &xid, HASH_ENTER, &is_known);
	if (!is_known)
		*tally = (Tally) {xid};
	(check->uses_wal ? tally->in_wal : tally->in_pages)[kind]++;
}

static int64
count_of(const Tally *tally, StrayKind kind)
{
	return Max(tally->in_pages[kind], tally->in_wal[kind]);
}

static bool
inserted_strays(const Tally *tally)
{
	return tally != NULL && count_of(tally, STRAY_INSERTED) > count_of(tally, MOVED_ROW) - count_of(tally, MOVED_UNSEALED_ROW);
}

static bool
any_inserted_strays(HTAB *tallies)
{
	HASH_SEQ_STATUS scan;
	const Tally *tally;
	bool		found = false;

	hash_seq_init(&scan, tallies);
	while ((tally = hash_seq_search(&scan)) != NULL)
		found |= inserted_strays(tally);
	return found;
}

static bool
deletes_explain_inserts(const StraySearch *search)
{
	int64		deletes = 0;

	foreach_ptr(ChangedHeap, heap, search->heaps)
		deletes += changed_heap_deletes_since(heap, search->deletes);
	foreach_ptr(ChangedHeap, heap, search->heaps)
	{
		if (heap->sealed_inserts > 0 && heap->sealed_inserts > deletes - changed_heap_deletes_since(heap, search->deletes))
			return false;
	}
	return true;
}

static const char *
likely_cause(const RisingKey *key)
{
	if (key->source == KEY_FROM_SEQUENCE)
		return "Either the sequence was set back, or the application chose the key.";
	if (key->source == KEY_FROM_CLOCK)
		return "Either the server's clock was set back, or the application chose the key.";
	return "It was written later than the reader's lag allows.";
}

void
report_stray(const RisingKey *key, const Stray *stray, const char *mark)
{
	if (stray->kind == STRAY_ATTACHED)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("row with key %s was attached behind the step's mark, which is %s", stray->value, mark),
				 errdetail("It came with a new partition or child of table \"%s\".  No run would read it.",
						   get_rel_name(key->column.table)),
				 errhint(SET_MARK_HINT)));
	if (stray->may_have_moved)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("row with key %s may have been inserted behind the step's mark, which is %s", stray->value, mark),
				 errdetail("No run would read it.  It may only have moved from another partition, "
						   "but the server no longer has the WAL that would tell."),
				 errhint(SET_MARK_HINT "  If rows move between partitions, run the job more often, or raise \"wal_keep_size\".")));
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 stray->kind == STRAY_INSERTED ?
			 errmsg("row with key %s was inserted behind the step's mark, which is %s", stray->value, mark) :
			 errmsg("row with key %s has arrived behind the step's mark, which is %s", stray->value, mark),
			 stray->kind == STRAY_INSERTED ? errdetail("No run would read it.  %s", likely_cause(key)) :
			 errdetail("No run would read it.  It was inserted, or its key or its primary key has changed.  %s",
					   likely_cause(key)),
			 errhint(SET_MARK_HINT "  If the application chooses keys, give the reader a lag that is long enough.")));
}

static void
ask_reader(StrayCheck *check)
{
	MemoryContext caller = MemoryContextSwitchTo(check->context);
	const char *value = check->values != NIL ? probe_highest_among(check->search->key, check->values, NULL) : NULL;

	if (value != NULL)
	{
		MemoryContextSwitchTo(MemoryContextGetParent(check->context));
		check->found = palloc(sizeof(Stray));
		*check->found = (Stray) {check->kind, pstrdup(value), check->kind == STRAY_INSERTED && check->may_be_moves};
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(check->context);
	check->values = NIL;
}

static void
collect_stray(StrayKind kind, TransactionId xid, Datum value, void *arg)
{
	StrayCheck *check = arg;
	MemoryContext caller;

	if (check->found != NULL || kind != check->kind ||
		(kind == STRAY_INSERTED && !inserted_strays(hash_search(check->tallies, &xid, HASH_FIND, NULL))))
		return;
	caller = MemoryContextSwitchTo(check->context);
	check->values = lappend(check->values, value_to_text(value, check->search->key->type));
	MemoryContextSwitchTo(caller);
	if (list_length(check->values) == KEYS_PER_PROBE)
		ask_reader(check);
}

/* The strays may be millions of rows that have moved, so they are counted first, and found again if need be. */
Stray *
find_stray(StraySearch *search, XLogRecPtr wal_start)
{
	HASHCTL		layout = {.keysize = sizeof(TransactionId), .entrysize = sizeof(Tally), .hcxt = CurrentMemoryContext};
	StrayCheck	check = {
		search, hash_create("pg_stride stray rows", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
		.context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride stray keys", ALLOCSET_DEFAULT_SIZES)
	};

	stray_rows_in_pages(search, count_stray, &check);
	check.may_be_moves = get_rel_relkind(search->key->column.table) == RELKIND_PARTITIONED_TABLE &&
		any_inserted_strays(check.tallies);
	check.uses_wal = check.may_be_moves || search->lacks_origins;
	if (check.uses_wal && stray_rows_in_wal(search, wal_start, count_stray, &check))
		check.may_be_moves = false;
	check.has_kind[STRAY_INSERTED] = any_inserted_strays(check.tallies) && !(check.may_be_moves && deletes_explain_inserts(search));
	for (check.kind = STRAY_INSERTED; check.found == NULL && check.kind <= STRAY_ATTACHED; check.kind++)
	{
		if (!check.has_kind[check.kind])
			continue;
		stray_rows_in_pages(search, collect_stray, &check);
		if (check.uses_wal && check.kind == STRAY_INSERTED)
			(void) stray_rows_in_wal(search, wal_start, collect_stray, &check);
		ask_reader(&check);
	}
	MemoryContextDelete(check.context);
	hash_destroy(check.tallies);
	return check.found;
}
