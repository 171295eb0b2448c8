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

/* Beside a generated id, any partition column may change.  Otherwise a list's value or a time may, if a column is left. */
List *
row_naming_of(const RisingKey *key)
{
	Bitmapset  *members = get_primary_key_attnos(key->column.table, true, &(Oid) {InvalidOid});
	bool		has_id = OidIsValid(key->sequence);
	List	   *all = NIL;
	List	   *beside_id = NIL;
	List	   *without_id = NIL;

	for (int member = -1; (member = bms_next_member(members, member)) >= 0;)
	{
		TableColumn column = {key->column.table, (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber)};
		char	   *name = get_attname(column.table, column.column, false);
		PartitionUse use;
		bool		is_id;

		if (column.column == key->column.column)
			continue;
		has_id |= is_id = column_is_generated_id(column);
		use = is_id ? NOT_PARTITIONED_BY : partition_use(column);
		all = lappend(all, name);
		if (use == NOT_PARTITIONED_BY)
			beside_id = lappend(beside_id, name);
		if (use != PARTITIONED_BY_LIST_OR_TIME)
			without_id = lappend(without_id, name);
	}
	if (has_id)
		return beside_id;
	return without_id != NIL ? without_id : all;
}

bool
row_namings_equal(List *a, List *b)
{
	for (int i = 0; i < Min(list_length(a), list_length(b)); i++)
	{
		if (strcmp(list_nth(a, i), list_nth(b, i)) != 0)
			return false;
	}
	return list_length(a) == list_length(b);
}

char *
row_naming_locate(const RisingKey *key, List *naming)
{
	char	   *text = psprintf("%s %u %d", store_database(), key->column.table, key->column.column);

	foreach_ptr(char, name, naming)
	{
		if (get_attnum(key->column.table, name) <= 0)
			return NULL;
		text = psprintf("%s %d", text, get_attnum(key->column.table, name));
	}
	return text;
}
