/*
 * key_probe.c
 *		Checking a row's keys before it is stored.
 *
 * A violation found only by the index or the trigger costs a subtransaction,
 * and leaves dead all the rows stored with the bad one.  A probe must never
 * reject a row that they would accept.
 *
 * A unique index still checks a row that has passed.  A foreign key's trigger
 * need not, if the probe has found and locked the referenced row: that is all
 * the trigger does, at ten times the cost.  Any doubt is left to it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/errors.h"
#include "base/values.h"
#include "exec/index_cursor.h"
#include "exec/key_probe.h"

struct KeyProbe
{
	Relation	table;			/* that the row is for */
	const char *constraint;
	bool		is_foreign;		/* the key must be found, rather than must not */
	int			count;
	AttrNumber	columns[INDEX_MAX_KEYS];	/* of the row, in the index's order */
	ScanKeyData keys[INDEX_MAX_KEYS];
	int			positions[INDEX_MAX_KEYS];	/* in those, of each column of a foreign key */
	IndexScanDesc scan;
	IndexCursor *cursor;		/* for a key of one column; may be NULL */
	TupleTableSlot *found;

	/* For a foreign key. */
	TriggerSet	trigger;
	bool		admits_some_nulls;
	bool		may_be_met_later;	/* so a key that is missing now is no violation yet */
	bool		trigger_has_run;
};

static void
set_key(KeyProbe *probe, Relation index, int position, AttrNumber column, Oid equality)
{
	Oid			left;
	Oid			right;

	op_input_types(equality, &left, &right);
	probe->columns[position] = column;
	ScanKeyEntryInitialize(&probe->keys[position], 0, (AttrNumber) (position + 1), BTEqualStrategyNumber,
						   right, index->rd_indcollation[position], get_opcode(equality), (Datum) 0);
}

/*
 * SnapshotSelf also shows what we have stored so far.  It can miss a row that
 * is being updated, which only a unique key can afford.  A foreign key needs a
 * snapshot from after its table was locked, since the table may have been
 * rewritten during the wait, and would look empty to the statement's.
 */
static KeyProbe *
begin_scan(KeyProbe *probe, Oid index_id)
{
	Relation	index = index_open(index_id, NoLock);
	Relation	indexed = table_open(index->rd_index->indrelid, NoLock);
	Snapshot	snapshot = probe->is_foreign ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotSelf;

	probe->scan = index_beginscan(indexed, index, snapshot, NULL, probe->count, 0);
	if (probe->count == 1)
		probe->cursor = index_cursor_create(indexed, index, probe->keys, snapshot);
	probe->found = table_slot_create(indexed, NULL);
	return probe;
}

static bool
is_plain_btree(Relation index)
{
	return index->rd_rel->relkind == RELKIND_INDEX && index->rd_rel->relam == BTREE_AM_OID &&
		index->rd_index->indisvalid && index->rd_index->indimmediate &&
		RelationGetIndexExpressions(index) == NIL && RelationGetIndexPredicate(index) == NIL;
}

List *
unique_key_probes(ResultRelInfo *table)
{
	List	   *probes = NIL;

	for (int i = 0; i < table->ri_NumIndices; i++)
	{
		Relation	index = table->ri_IndexRelationDescs[i];
		KeyProbe   *probe;

		if (!index->rd_index->indisunique || !is_plain_btree(index))
			continue;
		probe = palloc(sizeof(KeyProbe));
		*probe = (KeyProbe) {table->ri_RelationDesc, RelationGetRelationName(index), false,
		IndexRelationGetNumberOfKeyAttributes(index)};
		for (int k = 0; k < probe->count; k++)
			set_key(probe, index, k, index->rd_index->indkey.values[k],
					get_opfamily_member(index->rd_opfamily[k], index->rd_opcintype[k],
										index->rd_opcintype[k], BTEqualStrategyNumber));
		probes = lappend(probes, begin_scan(probe, RelationGetRelid(index)));
	}
	return probes;
}

/* Returns false if a column would need a cast to be compared. */
static bool
set_foreign_keys(KeyProbe *probe, HeapTuple constraint, Relation index)
{
	AttrNumber	own[INDEX_MAX_KEYS];
	AttrNumber	referenced[INDEX_MAX_KEYS];
	Oid			equalities[INDEX_MAX_KEYS];

	DeconstructFkConstraintRow(constraint, &probe->count, own, referenced, equalities, NULL, NULL, NULL, NULL);
	for (int i = 0; i < probe->count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(probe->table), own[i] - 1);
		int			position = 0;

		while (index->rd_index->indkey.values[position] != referenced[i])
			position++;
		set_key(probe, index, position, own[i], equalities[i]);
		probe->positions[i] = position;
		if (!IsBinaryCoercible(column->atttypid, probe->keys[position].sk_subtype) ||
			index->rd_indcollation[position] != column->attcollation ||
			!op_in_opfamily(equalities[i], index->rd_opfamily[position]))
			return false;
	}
	return true;
}

static KeyProbe *
foreign_key_probe(Relation table, const Trigger *trigger)
{
	KeyProbe   *probe = palloc(sizeof(KeyProbe));
	HeapTuple	tuple;
	Form_pg_constraint constraint;
	Relation	index;
	bool		usable;

	/* After REINDEX CONCURRENTLY, a cached trigger still names the old index. */
	LockRelationOid(trigger->tgconstrrelid, RowShareLock);
	tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(trigger->tgconstraint));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", trigger->tgconstraint);
	constraint = (Form_pg_constraint) GETSTRUCT(tuple);
	index = index_open(constraint->conindid, AccessShareLock);
	*probe = (KeyProbe) {table, NameStr(constraint->conname), true};
	probe->admits_some_nulls = constraint->confmatchtype == FKCONSTR_MATCH_SIMPLE;

	/* An extension such as TimescaleDB has the trigger find a table's rows in its children. */
	usable = !has_subclass(constraint->confrelid) && is_plain_btree(index) && set_foreign_keys(probe, tuple, index);
	index_close(index, NoLock);
	return usable ? begin_scan(probe, constraint->conindid) : NULL;
}

List *
foreign_key_probes(ResultRelInfo *table, bool runs_user_triggers)
{
	const TriggerDesc *triggers = table->ri_TrigDesc;
	List	   *probes = NIL;

	if (triggers == NULL || SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA)
		return NIL;
	for (int i = 0; i < Min(triggers->numtriggers, TRIGGER_SET_SIZE); i++)
	{
		const Trigger *trigger = &triggers->triggers[i];
		KeyProbe   *probe;

		if (trigger->tgfoid != F_RI_FKEY_CHECK_INS || trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN ||
			(probe = foreign_key_probe(table->ri_RelationDesc, trigger)) == NULL)
			continue;
		probe->trigger = (TriggerSet) 1 << i;

		/* A later row, or a trigger, could supply the key before the real check comes. */
		probe->may_be_met_later = runs_user_triggers || trigger->tgdeferrable ||
			trigger->tgconstrrelid == RelationGetRelid(table->ri_RelationDesc) ||
			get_rel_relispartition(trigger->tgconstrrelid);
		probes = lappend(probes, probe);
	}
	return probes;
}

static bool
may_see_rows(Relation table)
{
	return check_enable_rls(RelationGetRelid(table), InvalidOid, true) != RLS_ENABLED &&
		pg_class_aclcheck(RelationGetRelid(table), GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* Worded as the server would. */
ErrorData *
key_probe_error(const KeyProbe *probe, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	TupleDesc	desc = RelationGetDescr(probe->table);
	StringInfoData names;
	StringInfoData values;
	ErrorData  *error;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i < probe->count; i++)
	{
		int			position = probe->is_foreign ? probe->positions[i] : i;
		Form_pg_attribute column = TupleDescAttr(desc, probe->columns[position] - 1);

		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "", quote_identifier(NameStr(column->attname)));
		appendStringInfo(&values, "%s%s", i > 0 ? ", " : "",
						 value_to_text(probe->keys[position].sk_argument, column->atttypid));
	}
	if (probe->is_foreign)
		error = error_create(ERRCODE_FOREIGN_KEY_VIOLATION,
							 psprintf("insert or update on table \"%s\" violates foreign key constraint \"%s\"",
									  RelationGetRelationName(probe->table), probe->constraint),
							 psprintf("Key (%s)=(%s) is not present in table \"%s\".", names.data, values.data,
									  RelationGetRelationName(probe->scan->heapRelation)), NULL);
	else
		error = error_create(ERRCODE_UNIQUE_VIOLATION,
							 psprintf("duplicate key value violates unique constraint \"%s\"", probe->constraint),
							 psprintf("Key (%s)=(%s) already exists.", names.data, values.data), NULL);
	pfree(names.data);
	pfree(values.data);
	if (!may_see_rows(probe->table))
		error->detail = NULL;
	MemoryContextSwitchTo(caller);
	return error;
}

/* Returns how many of the key's values are null. */
static int
take_key(KeyProbe *probe, TupleTableSlot *row)
{
	int			nulls = 0;

	for (int i = 0; i < probe->count; i++)
	{
		bool		isnull;

		probe->keys[i].sk_argument = slot_getattr(row, probe->columns[i], &isnull);
		nulls += isnull;
	}
	return nulls;
}

static bool
find_key(KeyProbe *probe)
{
	if (probe->cursor != NULL && index_cursor_seek(probe->cursor, probe->keys[0].sk_argument))
	{
		if (probe->is_foreign)
			return index_cursor_next_row(probe->cursor, probe->found);
		if (!index_cursor_has_entry(probe->cursor))
			return false;
	}
	index_rescan(probe->scan, probe->keys, probe->count, NULL, 0);
	return index_getnext_slot(probe->scan, ForwardScanDirection, probe->found);
}

static bool
is_duplicate(KeyProbe *probe, TupleTableSlot *row)
{
	HeapTupleHeader holder;

	if (take_key(probe, row) > 0 || !find_key(probe))
		return false;

	/* An insert would wait to see whether a row that is being changed goes away. */
	holder = ExecFetchSlotHeapTuple(probe->found, false, NULL)->t_data;
	return (holder->t_infomask & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(holder->t_infomask);
}

/* The first key is left to the trigger, which fails if the referenced table's owner may not read it. */
static bool
lock_referenced_row(KeyProbe *probe)
{
	ItemPointerData place = probe->found->tts_tid;
	TM_FailureData failure;

	if (!probe->trigger_has_run)
	{
		probe->trigger_has_run = true;
		return false;
	}
	return table_tuple_lock(probe->scan->heapRelation, &place, probe->scan->xs_snapshot, probe->found,
							GetCurrentCommandId(true), LockTupleKeyShare, LockWaitSkip,
							TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS, &failure) == TM_Ok;
}

static bool
is_orphan(KeyProbe *probe, TupleTableSlot *row, TriggerSet *satisfied)
{
	int			nulls = take_key(probe, row);

	if (nulls == 0 && !find_key(probe))
		return !probe->may_be_met_later;
	if (nulls > 0 ? probe->admits_some_nulls : lock_referenced_row(probe))
		*satisfied |= probe->trigger;
	return false;
}

KeyProbe *
key_probes_run(List *probes, TupleTableSlot *row, TriggerSet *satisfied)
{
	foreach_ptr(KeyProbe, probe, probes)
	{
		if (probe->is_foreign ? is_orphan(probe, row, satisfied) : is_duplicate(probe, row))
			return probe;
	}
	return NULL;
}

void
key_probes_end(List *probes)
{
	foreach_ptr(KeyProbe, probe, probes)
	{
		Relation	indexed = probe->scan->heapRelation;
		Relation	index = probe->scan->indexRelation;
		Snapshot	snapshot = probe->scan->xs_snapshot;

		ExecDropSingleTupleTableSlot(probe->found);
		index_endscan(probe->scan);
		if (probe->cursor != NULL)
			index_cursor_end(probe->cursor);
		if (probe->is_foreign)
			UnregisterSnapshot(snapshot);
		index_close(index, NoLock);
		table_close(indexed, NoLock);
	}
}
