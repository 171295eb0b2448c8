/*
 * row_naming.c
 *		What a census knows a row by, besides its key.
 *
 * A primary key must include the columns that the table is partitioned by.  So a
 * row whose state or date changes gets another, and yet is the row that was read.
 * But a table can also be partitioned by the column that identifies its rows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "base/json.h"
#include "compat.h"
#include "reader/mark/row_naming.h"
#include "repository/store.h"

/* By a list or a range.  Nobody changes a value in order to change its hash. */
static bool
partitions_by(Oid table, const char *name)
{
	bool		found = false;
	ListCell   *cell;

	foreach(cell, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation	member = relation_open(lfirst_oid(cell), NoLock);
		PartitionKey partitioning = RelationGetPartitionKey(member);

		for (int i = 0; partitioning != NULL && partitioning->strategy != PARTITION_STRATEGY_HASH && i < partitioning->partnatts; i++)
			found |= partitioning->partattrs[i] == get_attnum(lfirst_oid(cell), name);
		relation_close(member, NoLock);
	}
	return found;
}

static bool
is_identifier(TableColumn column)
{
	return getBaseType(get_atttype(column.table, column.column)) == UUIDOID || OidIsValid(column_sequence(column));
}

static Bitmapset *
primary_key_of(const RisingKey *key)
{
	return get_primary_key_attnos(key->column.table, true, &(Oid) {InvalidOid});
}

RowNaming
row_naming_of(const RisingKey *key)
{
	RowNaming	naming = {NIL, NIL};
	Bitmapset  *columns = primary_key_of(key);

	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
	{
		TableColumn column = {key->column.table, (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber)};
		char	   *name = get_attname(column.table, column.column, false);
		List	  **names = partitions_by(column.table, name) && !is_identifier(column) ? &naming.partition_columns : &naming.columns;

		if (column.column != key->column.column)
			*names = lappend(*names, name);
	}
	if (list_length(naming.partition_columns) == bms_num_members(columns))
		return (RowNaming) {naming.partition_columns, NIL};
	return naming;
}

/* Other keys are unique. */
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
