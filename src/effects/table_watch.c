/*
 * table_watch.c
 *		Noticing when a step's tables are altered, emptied or replaced under it.
 *
 * A checkpoint stands for the table that the reader goes through, for those that
 * are joined to it, and for those that the step has written.  Their states are
 * noted as chunks commit, and compared at a restart and whenever any table's
 * definition has changed.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/json.h"
#include "effects/table_state.h"
#include "effects/table_watch.h"
#include "pg_stride.h"
#include "query/tree.h"
#include "repository/steps.h"

/* Notes take at most this share of a step's time, and are stored once a second. */
#define NOTE_TIME_DIVISOR		100
#define STORE_INTERVAL_USECS	USECS_PER_SEC

/*
 * Up to this many times, a note is taken after every chunk: as long as no sample
 * shows the step's work, or if an upsert or a trigger may change the sampled rows.
 */
#define EAGER_NOTES 20

struct TableWatch
{
	const Footprint *footprint;
	int64		step_id;
	MemoryContext context;
	Oid			source;
	List	   *joined;			/* OIDs of the tables that decide which rows each chunk takes */
	List	   *followed;		/* OIDs of the tables and views whose columns the pipeline has */
	char	   *definitions;	/* of those, as text */
	List	   *locked;			/* those, and the tables that have a state */
	uint64		changes_checked;

	Jsonb	   *states;			/* by qualified name, as committed */
	Jsonb	   *pending;		/* noted by the current transaction, or NULL */
	int			noted_uses;
	int			pending_uses;
	int			unproven_tables;	/* written ones, whose first changes are to be noted at once */
	int			pending_unproven_tables;
	int			notes;
	TimestampTz next_note;
	TimestampTz next_store;
};

/* TRUNCATE of a partitioned table is announced only for its partitions, so all changes count. */
static uint64 changes_seen;

static void
count_change(Datum arg, Oid table)
{
	changes_seen++;
}

TableWatch *
table_watch_create(const Footprint *footprint, int64 step_id, Jsonb *states)
{
	TableWatch *watch = palloc0(sizeof(TableWatch));

	if (changes_seen++ == 0)
		CacheRegisterRelcacheCallback(count_change, (Datum) 0);
	watch->footprint = footprint;
	watch->step_id = step_id;
	watch->context = CurrentMemoryContext;
	watch->states = json_copy(states ? states : json_empty_object(), watch->context);
	watch->noted_uses = -1;
	return watch;
}

static char *
describe_definitions(List *relations)
{
	StringInfoData text;
	ListCell   *cell;

	initStringInfo(&text);
	foreach(cell, relations)
	{
		Relation	relation = try_relation_open(lfirst_oid(cell), AccessShareLock);

		if (relation == NULL)
			continue;
		appendStringInfo(&text, "%u %s %u:", RelationGetNamespace(relation), RelationGetRelationName(relation),
						 RelationGetReplicaIndex(relation));
		for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		{
			Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

			appendStringInfo(&text, "%s %u %d %u,", NameStr(column->attname), column->atttypid,
							 column->atttypmod, column->attcollation);
		}
		relation_close(relation, NoLock);
	}
	return text.data;
}

static List *
relations_in(List *queries)
{
	List	   *relations = NIL;

	foreach_ptr(RangeTblEntry, entry, query_find((Node *) queries, T_RangeTblEntry))
	{
		if (OidIsValid(entry->relid))
			relations = list_append_unique_oid(relations, entry->relid);
	}
	return relations;
}

/* A materialized view is left out, since replacing all its rows is the only way to update it. */
static List *
ordinary_tables_in(List *queries)
{
	List	   *tables = NIL;
	ListCell   *cell;

	foreach(cell, relations_in(queries))
	{
		char		kind = get_rel_relkind(lfirst_oid(cell));

		if (lfirst_oid(cell) >= FirstNormalObjectId && (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE))
			tables = lappend_oid(tables, lfirst_oid(cell));
	}
	return tables;
}

void
table_watch_follow(TableWatch *watch, Oid source, List *selecting, List *queries)
{
	List	   *joined = OidIsValid(source) ? ordinary_tables_in(selecting) : NIL;
	List	   *relations = relations_in(queries);
	char	   *definitions = describe_definitions(relations);
	MemoryContext caller;

	if (watch->definitions != NULL)
		pfree(watch->definitions);
	list_free(watch->joined);
	list_free(watch->followed);

	caller = MemoryContextSwitchTo(watch->context);
	watch->source = source;
	watch->joined = list_copy(joined);
	watch->followed = list_copy(relations);
	watch->definitions = pstrdup(definitions);
	watch->locked = list_concat_unique_oid(watch->locked, relations);
	watch->changes_checked = 0;
	MemoryContextSwitchTo(caller);
}

static void
keep_locking(TableWatch *watch, Oid table)
{
	MemoryContext caller = MemoryContextSwitchTo(watch->context);

	watch->locked = list_append_unique_oid(watch->locked, table);
	MemoryContextSwitchTo(caller);
}

/* The table that has the state's name now, locked; or else InvalidOid. */
static Oid
lock_table_named(Jsonb *state)
{
	Oid			schema = get_namespace_oid(json_text(state, "schema"), true);
	Oid			locked = InvalidOid;
	Oid			table;

	/* The name may pass to another table while we wait. */
	while (OidIsValid(table = get_relname_relid(json_text(state, "name"), schema)) && table != locked)
		LockRelationOid(locked = table, AccessShareLock);
	return table;
}

pg_noreturn static void
report_change(const char *table, const char *change)
{
	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
			 errmsg("cannot go on with the step, since table %s %s", table, change),
			 errdetail("The step's checkpoint stands for the rows that the table had."),
			 errhint("To start over, close this instance with stride.abandon_job() and launch it again.  If the "
					 "work done so far still holds, call stride.trust_checkpoint() and restart the job.")));
}

/* A copy is known by the step's work in it, which other workers may have done or carried further. */
static const char *
change_of_table(const TableWatch *watch, const char *name, Oid table, bool may_be_swapped)
{
	Jsonb	   *own = json_child(watch->states, name);
	Jsonb	   *stored = table == json_int(own, "oid", 0) ? NULL : json_child(step_basis(watch->step_id).tables, name);

	if (stored == NULL || !table_state_shows_work(stored))
		return table_state_change(own, table, may_be_swapped);
	if (table_state_shows_work(own) && table_state_change(own, table, may_be_swapped) == NULL)
		return NULL;
	return table_state_change(stored, table, may_be_swapped);
}

/* Returns false if a table has been swapped for a copy. */
static bool
check_states(TableWatch *watch, bool may_be_swapped)
{
	bool		are_same = true;

	foreach_ptr(char, name, json_keys(watch->states))
	{
		Jsonb	   *state = json_child(watch->states, name);
		Oid			table = lock_table_named(state);
		const char *change;

		if (!OidIsValid(table) || json_bool(state, "is_scratch", false))
			continue;
		change = change_of_table(watch, name, table, may_be_swapped);
		if (change != NULL)
			report_change(name, change);
		are_same &= list_member_oid(watch->locked, table) || table == json_int(state, "oid", 0);
		keep_locking(watch, table);
	}
	return are_same;
}

/* A table that the step's own statements name, rather than its functions. */
static bool
is_declared_target(const Footprint *footprint, Oid table)
{
	foreach_ptr(TableUse, use, footprint->uses)
	{
		if (use->is_target && use->query != NULL && use->table == table)
			return true;
	}
	return false;
}

void
table_watch_check_resumed(TableWatch *watch)
{
	check_states(watch, false);
	foreach_ptr(char, name, json_keys(watch->states))
	{
		Jsonb	   *state = json_child(watch->states, name);
		Oid			named = lock_table_named(state);
		Oid			renamed = (Oid) json_int(state, "oid", 0);

		if (json_bool(state, "is_source", false) && OidIsValid(watch->source) &&
			watch->source != named && watch->source != renamed)
			report_change(name, "is no longer read by it");

		/* A function may have taken over the writing. */
		if (json_bool(state, "is_declared", false) && json_bool(state, "has_rows", false) &&
			!footprint_is_open(watch->footprint) && !is_declared_target(watch->footprint, named) &&
			!is_declared_target(watch->footprint, renamed))
			report_change(name, "is no longer written by it");
	}
}

bool
table_watch_lock(TableWatch *watch)
{
	uint64		changes;
	bool		is_current;
	ListCell   *cell;

	foreach(cell, watch->locked)
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
	if ((changes = changes_seen) == watch->changes_checked)
		return true;
	is_current = check_states(watch, true) && strcmp(describe_definitions(watch->followed), watch->definitions) == 0;
	watch->changes_checked = changes;

	/* Until the new files are noted, each check would search the rows again. */
	watch->next_note = 0;
	if (!is_current)
		watch->noted_uses = -1;
	return is_current;
}

List *
table_watch_locked(const TableWatch *watch)
{
	return watch->locked;
}

/* The OIDs of the tables read and written, less those that only foreign keys or listeners change. */
static List *
tables_to_note(const TableWatch *watch)
{
	List	   *tables = OidIsValid(watch->source) ? list_make1_oid(watch->source) : NIL;

	tables = list_concat_unique_oid(tables, watch->joined);
	foreach_ptr(TableUse, use, watch->footprint->uses)
	{
		if (use->is_target && use->user != USED_OUTSIDE_CHUNKS && use->user != USED_BY_FOREIGN_KEY &&
			use->user != USED_BY_LISTENER)
			tables = list_append_unique_oid(tables, use->table);
	}
	return tables;
}

static Jsonb *
note_table(TableWatch *watch, Oid table, Jsonb *earlier)
{
	const Footprint *footprint = watch->footprint;
	TableRole	role = {table == watch->source, footprint_inserts_into(footprint, table),
		footprint_deletes_from(footprint, table), footprint_assigned_columns(footprint, table)};
	Jsonb	   *state = table_state_take(table, role, earlier);
	LOCKTAG		tag;
	JsonBuilder more;

	keep_locking(watch, table);
	watch->pending_unproven_tables += (role.inserts && !json_bool(state, "has_rows", false)) ||
		((role.inserts || role.deletes || role.assigned_columns != NIL) && watch->notes < EAGER_NOTES &&
		 (!table_state_shows_work(state) || ((role.inserts || footprint->fires_triggers) && role.assigned_columns != NIL)));
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);

	json_begin(&more);
	json_put_text(&more, "schema", get_namespace_name(get_rel_namespace(table)));
	json_put_text(&more, "name", get_rel_name(table));
	json_put_bool(&more, "is_source", role.is_source);
	json_put_bool(&more, "is_declared", is_declared_target(footprint, table));

	/* The step itself empties or replaces it. */
	if (LockHeldByMe(&tag, AccessExclusiveLock, false))
		json_put_bool(&more, "is_scratch", true);
	return json_merge(state, json_finish(&more));
}

void
table_watch_note(TableWatch *watch)
{
	TimestampTz started = GetCurrentTimestamp();
	JsonBuilder states;

	watch->pending = NULL;
	watch->pending_uses = list_length(watch->footprint->uses);
	if (started < watch->next_note && watch->pending_uses == watch->noted_uses && watch->unproven_tables == 0 &&
		changes_seen == watch->changes_checked)
		return;

	watch->notes++;
	watch->pending_unproven_tables = 0;
	json_begin(&states);
	for (List *tables = tables_to_note(watch); tables != NIL; tables = list_delete_first(tables))
	{
		Oid			table = linitial_oid(tables);
		char	   *name;

		/* A table that was written in an earlier transaction is not locked yet, and may be gone. */
		LockRelationOid(table, AccessShareLock);
		if (get_rel_relkind(table) == '\0' || get_rel_persistence(table) == RELPERSISTENCE_TEMP)
			continue;
		name = qualified_relation_name(table);
		json_put_child(&states, name, note_table(watch, table, json_child(watch->states, name)));
	}
	watch->pending = json_merge(watch->states, json_finish(&states));
	watch->next_note = started + NOTE_TIME_DIVISOR * (GetCurrentTimestamp() - started);
}

Jsonb *
table_watch_committed(TableWatch *watch)
{
	bool		is_news = watch->pending_uses != watch->noted_uses || watch->pending_unproven_tables != watch->unproven_tables ||
		(watch->unproven_tables > 0 && watch->notes <= EAGER_NOTES);

	if (watch->pending == NULL)
		return NULL;
	json_replace(&watch->states, watch->pending, watch->context);
	watch->pending = NULL;
	watch->noted_uses = watch->pending_uses;
	watch->unproven_tables = watch->pending_unproven_tables;
	if (!is_news && GetCurrentTimestamp() < watch->next_store)
		return NULL;
	watch->next_store = GetCurrentTimestamp() + STORE_INTERVAL_USECS;
	return watch->states;
}
