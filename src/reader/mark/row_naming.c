/*
 * row_naming.c
 *		What a census knows a row by, besides its key.
 *
 * A primary key must include the columns that the table is partitioned by.  So a
 * row whose state or date changes gets another, and yet is the row that was read.
 * But a table can also be partitioned by the column that identifies its rows, and
 * a new value there is a new row.  So such a column may change only if the others
 * are seen to identify the row.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "base/json.h"
#include "compat.h"
#include "reader/mark/row_naming.h"
#include "repository/store.h"

/* In rising order of how likely the column is to hold a state. */
typedef enum PartitionUse
{
	NOT_PARTITIONED_BY,
	PARTITIONED_BY_VALUE,
	PARTITIONED_BY_LIST_OR_TIME
} PartitionUse;

static PartitionUse
partition_use(TableColumn column)
{
	const char *name = get_attname(column.table, column.column, false);
	bool		is_time = TypeCategory(getBaseType(get_atttype(column.table, column.column))) == TYPCATEGORY_DATETIME;
	PartitionUse use = NOT_PARTITIONED_BY;
	ListCell   *cell;

	foreach(cell, find_all_inheritors(column.table, AccessShareLock, NULL))
	{
		Relation	member = relation_open(lfirst_oid(cell), NoLock);
		PartitionKey partitioning = RelationGetPartitionKey(member);

		for (int i = 0; partitioning != NULL && i < partitioning->partnatts; i++)
		{
			if (partitioning->partattrs[i] == get_attnum(lfirst_oid(cell), name))
				use = Max(use, is_time || partitioning->strategy == PARTITION_STRATEGY_LIST ? PARTITIONED_BY_LIST_OR_TIME : PARTITIONED_BY_VALUE);
		}
		relation_close(member, NoLock);
	}
	return use;
}

static Bitmapset *
primary_key_of(const RisingKey *key)
{
	return get_primary_key_attnos(key->column.table, true, &(Oid) {InvalidOid});
}

/* The columns of the primary key, but for the reader's. */
static List *
other_columns(const RisingKey *key)
{
	Bitmapset  *members = primary_key_of(key);
	List	   *columns = NIL;

	for (int member = -1; (member = bms_next_member(members, member)) >= 0;)
	{
		TableColumn *column = palloc(sizeof(TableColumn));

		*column = (TableColumn) {key->column.table, (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber)};
		if (column->column != key->column.column)
			columns = lappend(columns, column);
	}
	return columns;
}

/* Beside a generated id, any partition column may change.  Otherwise a list's value or a time may, if a column is left. */
RowNaming
row_naming_of(const RisingKey *key)
{
	RowNaming	naming = {NIL, NIL};
	List	   *columns = other_columns(key);
	bool		has_id = OidIsValid(key->sequence);

	foreach_ptr(TableColumn, column, columns)
		has_id = has_id || column_is_generated_id(*column);
	foreach_ptr(TableColumn, column, columns)
	{
		bool		may_change = partition_use(*column) >= (has_id ? PARTITIONED_BY_VALUE : PARTITIONED_BY_LIST_OR_TIME) &&
			!column_is_generated_id(*column);
		List	  **names = may_change ? &naming.partition_columns : &naming.columns;

		*names = lappend(*names, get_attname(column->table, column->column, false));
	}
	return has_id || naming.columns != NIL ? naming : (RowNaming) {naming.partition_columns, NIL};
}

/* A key that is neither a time nor from a sequence has a census only if it has a unique index. */
bool
row_naming_is_ambiguous(const RisingKey *key)
{
	return (OidIsValid(key->sequence) || key->source != KEY_IS_LAGGING_VALUE) && primary_key_of(key) == NULL;
}

Jsonb *
row_naming_store(RowNaming naming)
{
	JsonBuilder stored;

	json_begin(&stored);
	json_put_texts(&stored, "columns", naming.columns);
	json_put_texts(&stored, "partition_columns", naming.partition_columns);
	return json_finish(&stored);
}

RowNaming
row_naming_load(Jsonb *stored)
{
	return (RowNaming) {json_texts(stored, "columns"), json_texts(stored, "partition_columns")};
}

char *
row_naming_locate(const RisingKey *key, RowNaming naming)
{
	char	   *text = psprintf("%s %u %d", store_database(), key->column.table, key->column.column);

	foreach_ptr(char, name, list_concat_copy(naming.columns, naming.partition_columns))
	{
		if (get_attnum(key->column.table, name) <= 0)
			return NULL;
		text = psprintf("%s %d", text, get_attnum(key->column.table, name));
	}
	return text;
}
