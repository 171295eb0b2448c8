/*
 * rising_key.c
 *		Judging whether a key rises, from the way that its column is declared.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_trigger.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/json.h"
#include "base/values.h"
#include "pg_stride.h"
#include "query/plans.h"
#include "query/tree.h"
#include "reader/mark/clock_stamp.h"
#include "reader/mark/rising_key.h"
#include "rows/table_keys.h"

#define LAG_HINT "Give the reader a lag: the longest time from the choice of a row's key until the row is written."

static char *
column_name(const RisingKey *key)
{
	return get_attname(key->column.table, key->column.column, false);
}

pg_noreturn static void
refuse_key(const RisingKey *key, const char *reason, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot read incrementally by column \"%s\", since %s", column_name(key), reason),
			 errdetail("A row could arrive behind the mark, and would never be read."),
			 errhint("%s", hint)));
}

static void
check_query(KeyedQuery *keyed, TableColumn *column)
{
	if (keyed == NULL || !keyed_column_origin(keyed, keyed->desc->natts, column) || column->column <= 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("incremental reader needs a key that begins with a column of a table"),
				 errhint("Select a column whose values rise, such as an identity, and name it as \"key\".  "
						 "Group the rows in the writer.")));
	for (int i = 0; i < keyed->keyset->count; i++)
	{
		if (keyed->keyset->columns[i].descending || keyed->keyset->columns[i].nulls_first)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("key of an incremental reader cannot have DESC or NULLS FIRST"),
					 errhint("Leave it out: new rows must come last.")));
	}
	if (ranks_rows(keyed->analyzed))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("incremental reader cannot have a LIMIT, a window or DISTINCT ON"),
				 errdetail("New rows would change which of the old ones it returns."),
				 errhint("Choose among the rows in the writer.")));
}

static Node *
column_default(TableColumn column)
{
	Relation	table = relation_open(column.table, AccessShareLock);
	Node	   *value = NULL;

	/* Before PostgreSQL 17, a partition lacks the identity of its table. */
	if (table->rd_rel->relispartition)
	{
		Oid			parent = get_partition_parent(column.table, true);

		value = column_default((TableColumn) {parent, get_attnum(parent, get_attname(column.table, column.column, false))});
	}
	if (value == NULL)
		value = build_column_default(table, column.column);
	relation_close(table, NoLock);
	return strip_implicit_coercions(value);
}

static Oid
sequence_of(Node *value)
{
	Node	   *argument;

	if (value != NULL && IsA(value, NextValueExpr))
		return ((NextValueExpr *) value)->seqid;
	if (value == NULL || !IsA(value, FuncExpr) || ((FuncExpr *) value)->funcid != F_NEXTVAL)
		return InvalidOid;
	argument = linitial(((FuncExpr *) value)->args);
	return IsA(argument, Const) ? DatumGetObjectId(((Const *) argument)->constvalue) : InvalidOid;
}

bool
column_is_generated_id(TableColumn column)
{
	Node	   *value = column_default(column);

	return OidIsValid(sequence_of(value)) || (value != NULL && exprType(value) == UUIDOID && contain_volatile_functions(value));
}

static void
check_sequence(const RisingKey *key)
{
	HeapTuple	tuple = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(key->sequence));
	const char *name = value_to_text(ObjectIdGetDatum(key->sequence), REGCLASSOID);
	Form_pg_sequence sequence;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for sequence %u", key->sequence);
	sequence = (Form_pg_sequence) GETSTRUCT(tuple);
	if (sequence->seqcache > 1)
		refuse_key(key, "its sequence has a cache, from which a session can take an old value at any time",
				   psprintf("Run ALTER SEQUENCE %s CACHE 1.", name));
	if (sequence->seqcycle)
		refuse_key(key, "its sequence cycles", psprintf("Run ALTER SEQUENCE %s NO CYCLE.", name));
	if (sequence->seqincrement < 0)
		refuse_key(key, "its sequence counts down", "Choose a column whose values rise.");
	if (get_rel_persistence(key->sequence) == RELPERSISTENCE_UNLOGGED)
		refuse_key(key, "its sequence is unlogged, and starts over after a crash", "Make the table and the sequence logged.");
}

/* A subscription names either the partitions or the table that they belong to. */
static bool
is_subscribed(Oid table)
{
	List	   *tables = list_concat(find_all_inheritors(table, NoLock, NULL),
									 get_rel_relispartition(table) ? table_ancestors(table) : NIL);
	bool		found = false;

	for (int i = 0; !found && i < list_length(tables); i++)
	{
		CatCList   *subscriptions = SearchSysCacheList1(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(list_nth_oid(tables, i)));

		found = subscriptions->n_members > 0;
		ReleaseSysCacheList(subscriptions);
	}
	return found;
}

/* A partition has the triggers of its table, but a child by inheritance has only its own. */
static void
check_stamped_by_clock(const RisingKey *key, const Node *default_value)
{
	Oid			root = key->column.table;
	List	   *tables = table_has_children(root) ? find_all_inheritors(root, AccessShareLock, NULL) : list_make1_oid(root);

	for (int i = 0; i < list_length(tables); i++)
	{
		TableColumn column = {list_nth_oid(tables, i), get_attnum(list_nth_oid(tables, i), column_name(key))};
		Stamp		on_insert = triggers_stamp(column, TRIGGER_TYPE_INSERT);

		if (on_insert == STAMP_OTHER || triggers_stamp(column, TRIGGER_TYPE_UPDATE) == STAMP_OTHER)
			refuse_key(key, "a trigger sets it to something other than now()", LAG_HINT);
		if (on_insert != STAMP_CLOCK && !default_is_clock(i == 0 ? default_value : column_default(column)))
			refuse_key(key, "neither its default nor a trigger is seen to set it to now() in a new row",
					   LAG_HINT "  Or, if the application leaves the column alone, give it the default now().");
	}
}

static KeySource
source_without_lag(const RisingKey *key, const Node *default_value)
{
	if (is_subscribed(key->column.table))
		refuse_key(key, "its values come from another server", LAG_HINT);
	if (OidIsValid(key->sequence))
		return KEY_FROM_SEQUENCE;
	if (key->type == TIMESTAMPOID || key->type == DATEOID)
		refuse_key(key, "it has no time zone, and so depends on that of each writer",
				   "Make it a timestamptz.  Or give the reader a lag, and launch the job in the writers' time zone.");
	if (key->type != TIMESTAMPTZOID)
		refuse_key(key, "its values come from neither a sequence nor the clock", LAG_HINT);
	check_stamped_by_clock(key, default_value);
	return KEY_FROM_CLOCK;
}

static int64
rounding_of(const KeyColumn *column, Oid type)
{
	int32		precision = column->typmod;
	int64		unit = USECS_PER_SEC;

	getBaseTypeAndTypmod(column->type, &precision);
	if ((type != TIMESTAMPTZOID && type != TIMESTAMPOID) || precision < 0)
		return 0;
	while (precision-- > 0)
		unit /= 10;
	return unit / 2;
}

RisingKey *
rising_key_create(KeyedQuery *keyed, Jsonb *definition)
{
	RisingKey  *key = palloc0(sizeof(RisingKey));
	Node	   *default_value;

	check_query(keyed, &key->column);
	key->keyed = keyed;
	key->type = getBaseType(keyed->keyset->columns[0].type);
	key->rounding_us = rounding_of(keyed->keyset->columns, key->type);
	key->lag_us = json_milliseconds(definition, "lag", 0) * 1000;
	if (key->lag_us < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("lag must not be negative")));

	default_value = column_default(key->column);
	if (type_is_integer(key->type))
		key->sequence = sequence_of(default_value);
	if (OidIsValid(key->sequence))
		check_sequence(key);
	if (default_value != NULL && IsA(default_value, FuncExpr) && ((FuncExpr *) default_value)->funcid == F_GEN_RANDOM_UUID)
		refuse_key(key, "its values are random", "Choose a column whose values rise.");
	if (!table_has_places(key->column.table) || !plan_is_local(statement_plan(keyed->ordered)))
		refuse_key(key, "its rows are not in ordinary tables of this server",
				   "Run the job where the rows are written, since it must see the writers' transactions.");

	if (json_member(definition, "lag") == NULL)
		key->source = source_without_lag(key, default_value);
	else if (key->type == TIMESTAMPTZOID || key->type == TIMESTAMPOID || key->type == DATEOID)
		key->source = KEY_IS_LAGGING_TIME;
	else
		key->source = KEY_IS_LAGGING_VALUE;
	return key;
}

AttrNumber
rising_key_column_in(const RisingKey *key, Relation heap)
{
	return get_attnum(RelationGetRelid(heap), column_name(key));
}

/* A wider integer goes on from the narrower. */
char *
rising_key_name(const RisingKey *key)
{
	return psprintf("%s.%s %s", keyed_query_key_table(key->keyed), quote_identifier(column_name(key)),
					type_is_integer(key->type) ? "integer" : format_type_be_qualified(key->type));
}

/* Nulls sort last. */
Key
rising_key_at(const RisingKey *key, const char *value)
{
	List	   *texts = value ? list_make1(pstrdup(value)) : NIL;

	while (texts != NIL && list_length(texts) < key->keyed->keyset->count)
		texts = lappend(texts, NULL);
	return keyset_from_texts(key->keyed->keyset, texts);
}

bool
rising_key_is_below(const RisingKey *key, const char *a, const char *b)
{
	return b != NULL && (a == NULL || keyset_compare(key->keyed->keyset, rising_key_at(key, a), rising_key_at(key, b)) < 0);
}

const char *
rising_key_lower(const RisingKey *key, const char *a, const char *b)
{
	return rising_key_is_below(key, b, a) ? b : a;
}

const char *
rising_key_higher(const RisingKey *key, const char *a, const char *b)
{
	return rising_key_is_below(key, a, b) ? b : a;
}

char *
rising_key_before(const RisingKey *key, TimestampTz instant)
{
	Datum		time = TimestampTzGetDatum(instant - key->lag_us - key->rounding_us - 1);

	if (key->type == TIMESTAMPOID)
		time = DirectFunctionCall1(timestamptz_timestamp, time);
	else if (key->type == DATEOID)
		time = DateADTGetDatum(DatumGetDateADT(DirectFunctionCall1(timestamptz_date, time)) - 1);
	return value_to_text(time, key->type);
}
