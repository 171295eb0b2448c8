/*
 * table_keys.c
 *		A table's indexes, and the key that its rows are known by.
 */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "rows/table_keys.h"

#define MIN_CORRELATION 0.9

List *
table_indexes(Oid id)
{
	Relation	table = relation_open(id, AccessShareLock);
	List	   *indexes = NIL;
	ListCell   *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation	relation = relation_open(lfirst_oid(cell), AccessShareLock);
		Form_pg_index form = relation->rd_index;
		TableIndex *index = palloc0(sizeof(TableIndex));

		index->identifies = index->is_unique = form->indisunique;
		for (int i = 0; i < form->indnkeyatts; i++)
		{
			int			column = form->indkey.values[i];

			index->columns = lappend_int(index->columns, column);
			index->identifies &= column > 0 && attribute_has_no_nulls(RelationGetDescr(table), column - 1);
		}
		if (form->indisvalid && relation->rd_rel->relam == BTREE_AM_OID &&
			RelationGetIndexPredicate(relation) == NIL)
			indexes = form->indisprimary ? lcons(index, indexes) : lappend(indexes, index);
		relation_close(relation, AccessShareLock);
	}
	relation_close(table, NoLock);
	return indexes;
}

static Bitmapset *
add_constrained_columns(Bitmapset *columns, Oid id)
{
	Relation	index = relation_open(id, AccessShareLock);

	if (index->rd_index->indisunique || index->rd_index->indisexclusion)
	{
		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
			if (index->rd_index->indkey.values[i] > 0)
				columns = bms_add_member(columns, index->rd_index->indkey.values[i] - FirstLowInvalidHeapAttributeNumber);
		pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &columns);
		pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &columns);
	}
	relation_close(index, AccessShareLock);
	return columns;
}

bool
columns_must_differ(Oid table, List *names)
{
	ListCell   *member;
	ListCell   *index;

	foreach(member, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation	relation = relation_open(lfirst_oid(member), NoLock);
		Bitmapset  *columns = NULL;

		foreach(index, RelationGetIndexList(relation))
			columns = add_constrained_columns(columns, lfirst_oid(index));
		relation_close(relation, NoLock);
		foreach_ptr(char, name, names)
		{
			if (bms_is_member(get_attnum(lfirst_oid(member), name) - FirstLowInvalidHeapAttributeNumber, columns))
				return true;
		}
	}
	return false;
}

bool
may_select_column(Oid table, AttrNumber column)
{
	return pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		pg_attribute_aclcheck(table, column, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

bool
table_has_children(Oid table)
{
	return get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE && find_inheritance_children(table, NoLock) != NIL;
}

List *
table_row_key(Oid table)
{
	if (table_has_children(table))
		return NIL;
	foreach_ptr(TableIndex, index, table_indexes(table))
	{
		if (index->identifies)
			return list_concat_unique_int(NIL, index->columns);
	}
	return NIL;
}

bool
table_has_places(Oid table)
{
	bool		has_places = true;
	ListCell   *cell;

	foreach(cell, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation	member = relation_open(lfirst_oid(cell), NoLock);

		has_places &= member->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
			member->rd_tableam == GetHeapamTableAmRoutine();
		relation_close(member, NoLock);
	}
	return has_places;
}

double
table_pages(Oid table)
{
	double		pages = 0;
	ListCell   *cell;

	foreach(cell, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation	member = relation_open(lfirst_oid(cell), NoLock);

		if (RELKIND_HAS_TABLE_AM(member->rd_rel->relkind))
			pages += RelationGetNumberOfBlocks(member);
		relation_close(member, NoLock);
	}
	return pages;
}

/* Without statistics, numbers and times are taken to have been stored as they rose. */
bool
column_follows_pages(Oid table, AttrNumber column)
{
	HeapTuple	statistics = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table), Int16GetDatum(column),
											 BoolGetDatum(get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE));
	AttStatsSlot correlation;
	char		category;
	bool		is_preferred;
	bool		follows;

	get_type_category_preferred(get_atttype(table, column), &category, &is_preferred);
	follows = category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_DATETIME;
	if (!HeapTupleIsValid(statistics))
		return follows;
	if (get_attstatsslot(&correlation, statistics, STATISTIC_KIND_CORRELATION, InvalidOid, ATTSTATSSLOT_NUMBERS))
	{
		follows = fabsf(correlation.numbers[0]) >= MIN_CORRELATION;
		free_attstatsslot(&correlation);
	}
	ReleaseSysCache(statistics);
	return follows;
}
