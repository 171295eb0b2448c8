/*
 * key_probe.c
 *		Finding a key violation before the row is stored.
 *
 * A violation found only by the index or the trigger costs a subtransaction,
 * and leaves dead all the rows stored with the bad one.  A probe replaces
 * neither: a row that passes is still checked as any other.  It must only
 * never reject a row that they would accept.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/itup.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/errors.h"
#include "base/values.h"
#include "query/key_probe.h"

typedef struct KeyProbe
{
	Relation	table;			/* that the row is for */
	const char *constraint;
	bool		is_foreign;		/* the key must be found, rather than must not */
	int			count;
	AttrNumber	columns[INDEX_MAX_KEYS];	/* of the row, in the index's order */
	ScanKeyData keys[INDEX_MAX_KEYS];
	int			positions[INDEX_MAX_KEYS];	/* in those, of each column of a foreign key */
	IndexScanDesc scan;
	TupleTableSlot *found;

	/*
	 * For a unique key of one column: a scan for the next entry of the index,
	 * which shows that all keys between "gap_start" and it are free.  Keys
	 * that arrive in order then need no search each.
	 */
	IndexScanDesc gap_scan;
	ScanKeyData gap_key;
	bool		has_gap;
	bool		gap_is_endless;
	Datum		gap_start;
	Datum		gap_end;
	int			gap_misses;		/* in a row */
} KeyProbe;

/* After so many, the keys are taken not to be in order. */
#define MAX_GAP_MISSES 8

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

/* SnapshotSelf shows what has committed, and what we have stored so far. */
static KeyProbe *
begin_scan(KeyProbe *probe, Oid index_id)
{
	Relation	index = index_open(index_id, AccessShareLock);
	Relation	indexed = table_open(index->rd_index->indrelid, AccessShareLock);

	probe->scan = index_beginscan(indexed, index, SnapshotSelf, NULL, probe->count, 0);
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

static void
begin_gap_scan(KeyProbe *probe, Relation index)
{
	Oid			type = index->rd_opcintype[0];

	if (probe->count != 1 || index->rd_indoption[0] != 0 ||
		TupleDescAttr(RelationGetDescr(index), 0)->atttypid !=
		TupleDescAttr(RelationGetDescr(probe->table), probe->columns[0] - 1)->atttypid)
		return;
	ScanKeyEntryInitialize(&probe->gap_key, 0, 1, BTGreaterEqualStrategyNumber, type, index->rd_indcollation[0],
						   get_opcode(get_opfamily_member(index->rd_opfamily[0], type, type,
														  BTGreaterEqualStrategyNumber)),
						   (Datum) 0);
	probe->gap_scan = index_beginscan(probe->table, index, SnapshotSelf, NULL, 1, 0);
	probe->gap_scan->xs_want_itup = true;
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
		begin_gap_scan(probe, index);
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
	HeapTuple	constraint = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(trigger->tgconstraint));
	Relation	index = index_open(trigger->tgconstrindid, AccessShareLock);
	KeyProbe   *probe = palloc(sizeof(KeyProbe));
	bool		usable;

	*probe = (KeyProbe) {table, NameStr(((Form_pg_constraint) GETSTRUCT(constraint))->conname), true};
	usable = is_plain_btree(index) && set_foreign_keys(probe, constraint, index);
	index_close(index, NoLock);
	return usable ? begin_scan(probe, trigger->tgconstrindid) : NULL;
}

/* A later row, or a trigger, could supply the key before the real check comes. */
List *
foreign_key_probes(Relation table)
{
	const TriggerDesc *triggers = table->trigdesc;
	List	   *probes = NIL;

	if (triggers == NULL || SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA)
		return NIL;
	for (int i = 0; i < triggers->numtriggers; i++)
		if (!triggers->triggers[i].tgisinternal)
			return NIL;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];
		KeyProbe   *probe;

		if (trigger->tgfoid == F_RI_FKEY_CHECK_INS && trigger->tgenabled == TRIGGER_FIRES_ON_ORIGIN &&
			!trigger->tgdeferrable && trigger->tgconstrrelid != RelationGetRelid(table) &&
			!get_rel_relispartition(trigger->tgconstrrelid) &&
			(probe = foreign_key_probe(table, trigger)) != NULL)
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
static ErrorData *
describe_violation(const KeyProbe *probe)
{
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
	return error;
}

static bool
comes_before(KeyProbe *probe, Datum a, Datum b)
{
	return !DatumGetBool(FunctionCall2Coll(&probe->gap_key.sk_func, probe->gap_key.sk_collation, a, b));
}

/* Does the index have no entry at all for this key?  False if it may have. */
static bool
is_in_gap(KeyProbe *probe, Datum key)
{
	IndexScanDesc scan = probe->gap_scan;
	bool		isnull;

	if (scan == NULL || probe->gap_misses > MAX_GAP_MISSES)
		return false;
	if (probe->has_gap && comes_before(probe, probe->gap_start, key) &&
		(probe->gap_is_endless || comes_before(probe, key, probe->gap_end)))
		probe->gap_misses = 0;
	else
	{
		probe->gap_misses++;
		probe->gap_key.sk_argument = key;
		index_rescan(scan, &probe->gap_key, 1, NULL, 0);
		probe->gap_is_endless = index_getnext_tid(scan, ForwardScanDirection) == NULL;
		if (!probe->gap_is_endless)
			probe->gap_end = index_getattr(scan->xs_itup, 1, scan->xs_itupdesc, &isnull);
		probe->has_gap = probe->gap_is_endless || comes_before(probe, key, probe->gap_end);
	}
	probe->gap_start = key;
	return probe->has_gap;
}

static bool
is_violated(KeyProbe *probe, TupleTableSlot *row)
{
	HeapTupleHeader holder;

	for (int i = 0; i < probe->count; i++)
	{
		bool		isnull;

		probe->keys[i].sk_argument = slot_getattr(row, probe->columns[i], &isnull);
		if (isnull)
			return false;
	}
	if (is_in_gap(probe, probe->keys[0].sk_argument))
		return false;
	index_rescan(probe->scan, probe->keys, probe->count, NULL, 0);
	if (!index_getnext_slot(probe->scan, ForwardScanDirection, probe->found))
		return probe->is_foreign;

	/* An insert would wait to see whether a row that is being changed goes away. */
	holder = ExecFetchSlotHeapTuple(probe->found, false, NULL)->t_data;
	return !probe->is_foreign &&
		((holder->t_infomask & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(holder->t_infomask));
}

ErrorData *
key_probes_run(List *probes, TupleTableSlot *row, MemoryContext context)
{
	foreach_ptr(KeyProbe, probe, probes)
	{
		if (is_violated(probe, row))
		{
			MemoryContext caller = MemoryContextSwitchTo(context);
			ErrorData  *error = describe_violation(probe);

			MemoryContextSwitchTo(caller);
			return error;
		}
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

		ExecDropSingleTupleTableSlot(probe->found);
		index_endscan(probe->scan);
		if (probe->gap_scan != NULL)
			index_endscan(probe->gap_scan);
		index_close(index, NoLock);
		table_close(indexed, NoLock);
	}
}
