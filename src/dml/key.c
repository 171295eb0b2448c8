/*
 * key.c
 *		Choosing the key by which a source is divided.
 *
 * The choice rests on the catalog alone, never on sizes or statistics: every
 * worker and every restart must make the same one.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "dml/key.h"
#include "query/analysis.h"
#include "query/parse.h"
#include "query/tree.h"
#include "rows/table_keys.h"

/* NULL unless the source is a view. */
static Query *
view_query(const Source *source)
{
	return source->entry->relkind == RELKIND_VIEW ? source_query(source) : NULL;
}

/* For each column of a source, the table's column that it shows, or zeros. */
static TableColumn *
column_origins(const Source *source)
{
	int			count = list_length(source->entry->eref->colnames);
	TableColumn *origins = palloc0(count * sizeof(TableColumn));
	Query	   *view = view_query(source);

	for (int i = 0; i < count; i++)
	{
		if (view == NULL)
			origins[i] = (TableColumn) {source->entry->relid, (AttrNumber) (i + 1)};
		else
			trace_to_table_column(view, (Node *) list_nth_node(TargetEntry, view->targetList, i)->expr,
								  &origins[i]);
	}
	return origins;
}

/* The indexes of the tables behind a source, in terms of its own columns. */
static List *
source_indexes(const Source *source)
{
	int			count = list_length(source->entry->eref->colnames);
	TableColumn *origins = column_origins(source);
	List	   *tables = NIL;
	List	   *indexes = NIL;
	ListCell   *table;
	ListCell   *cell;

	for (int i = 0; i < count; i++)
		if (OidIsValid(origins[i].table))
			tables = list_append_unique_oid(tables, origins[i].table);
	foreach(table, tables)
	{
		foreach_ptr(TableIndex, index, table_indexes(lfirst_oid(table)))
		{
			foreach(cell, index->columns)
			{
				int			shown = count;

				while (shown > 0 && (origins[shown - 1].table != lfirst_oid(table) ||
									 origins[shown - 1].column != lfirst_int(cell)))
					shown--;
				lfirst_int(cell) = shown;
				index->identifies &= shown > 0;
			}
			indexes = lappend(indexes, index);
		}
	}
	return indexes;
}

static List *
append_key_part(List *key, int column, SortByDir direction, SortByNulls nulls)
{
	KeyPart    *part;

	foreach_ptr(KeyPart, earlier, key)
	{
		if (earlier->column == column)
			return key;
	}
	part = palloc(sizeof(KeyPart));
	*part = (KeyPart) {(AttrNumber) column, direction, nulls};
	return lappend(key, part);
}

/* The leading columns of an index, as far as they are among those allowed. */
static List *
key_from_index(const TableIndex *index, const Bitmapset *allowed)
{
	List	   *key = NIL;

	for (int i = 0; i < list_length(index->columns) && bms_is_member(list_nth_int(index->columns, i), allowed); i++)
		key = append_key_part(key, list_nth_int(index->columns, i), SORTBY_DEFAULT, SORTBY_NULLS_DEFAULT);
	return key;
}

static Bitmapset *
all_columns(const Source *source)
{
	return bms_add_range(NULL, 1, list_length(source->entry->eref->colnames));
}

List *
primary_key_of(const Source *source)
{
	foreach_ptr(TableIndex, index, source_indexes(source))
	{
		if (index->identifies)
			return key_from_index(index, all_columns(source));
	}
	return NIL;
}

/* All these columns, in an order that an index serves as far as possible. */
static List *
key_from_columns(const Source *source, const Bitmapset *columns)
{
	List	   *key = NIL;

	foreach_ptr(TableIndex, index, source_indexes(source))
	{
		List	   *prefix = key_from_index(index, columns);

		if (index->identifies && list_length(prefix) == list_length(index->columns))
			return prefix;
		if (list_length(prefix) > list_length(key))
			key = prefix;
	}
	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		key = append_key_part(key, column, SORTBY_DEFAULT, SORTBY_NULLS_DEFAULT);
	return key;
}

static AttrNumber
resolve_key_column(const Source *source, Node *expression, bool missing_ok)
{
	ColumnRef  *ref = (ColumnRef *) expression;
	const char *alias = source->entry->eref->aliasname;
	const char *name;

	if (!IsA(ref, ColumnRef) || !IsA(llast(ref->fields), String))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				 errmsg("key of a dml step must be a list of columns"),
				 errhint("Write it like \"region, id DESC\".")));
	name = strVal(llast(ref->fields));
	if (list_length(ref->fields) == 1 ||
		strcmp(strVal(list_nth(ref->fields, list_length(ref->fields) - 2)), alias) == 0)
	{
		for (int i = 1; i <= list_length(source->entry->eref->colnames); i++)
			if (strcmp(source_column_name(source, (AttrNumber) i), name) == 0)
				return (AttrNumber) i;
	}
	if (missing_ok)
		return InvalidAttrNumber;
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("key column \"%s\" is not a column of \"%s\"", NameListToString(ref->fields), alias),
			 errhint("To range over another table of the statement, name it in \"over\".")));
}

static List *
key_from_text(const Source *source, const char *text)
{
	List	   *key = NIL;

	foreach_ptr(SortBy, sort, parse_sort_list(text, "key"))
		key = append_key_part(key, resolve_key_column(source, sort->node, false), sort->sortby_dir,
							  sort->sortby_nulls);
	return key;
}

bool
source_has_key(const Source *source, const char *text)
{
	foreach_ptr(SortBy, sort, parse_sort_list(text, "key"))
	{
		if (resolve_key_column(source, sort->node, true) == InvalidAttrNumber)
			return false;
	}
	return true;
}

static bool
key_is_within(List *key, const Bitmapset *columns)
{
	foreach_ptr(KeyPart, part, key)
	{
		if (!bms_is_member(part->column, columns))
			return false;
	}
	return key != NIL;
}

const char *
choose_key(const Source *source, const char *text, List **key)
{
	List	   *groupings = find_groupings(source);
	Bitmapset  *allowed = all_columns(source);

	*key = text ? key_from_text(source, text) : primary_key_of(source);
	foreach_ptr(Grouping, grouping, groupings)
	{
		if (grouping->obstacle != NULL)
			allowed = bms_intersect(allowed, grouping->columns);
	}
	foreach_ptr(Grouping, grouping, text ? NIL : groupings)
	{
		Bitmapset  *wanted = bms_intersect(allowed, grouping->columns);

		if (grouping->chooses_key && !bms_is_empty(wanted) && !key_is_within(*key, wanted))
			*key = key_from_columns(source, wanted);
	}
	foreach_ptr(Grouping, grouping, groupings)
	{
		if (grouping->obstacle != NULL && !key_is_within(*key, grouping->columns))
			return grouping->obstacle;
	}
	return NULL;
}

List *
key_sort_list(const Source *source, List *key, bool qualified)
{
	List	   *sort_list = NIL;

	foreach_ptr(KeyPart, part, key)
	{
		const char *name = source_column_name(source, part->column);
		SortBy	   *sort = make_sort(qualified ? source_column(source, name) : make_column(NULL, name));

		sort->sortby_dir = part->direction;
		sort->sortby_nulls = part->nulls;
		sort_list = lappend(sort_list, sort);
	}
	return sort_list;
}

static bool
leads_an_index(Oid table, const char *column)
{
	foreach_ptr(TableIndex, index, table_indexes(table))
	{
		if (linitial_int(index->columns) == get_attnum(table, column))
			return true;
	}
	return false;
}

double
unindexed_pages(const Source *source, AttrNumber column)
{
	TableColumn origin = column_origins(source)[column - 1];
	double		pages = -1;
	ListCell   *cell;

	if (!OidIsValid(origin.table))
		return -1;
	foreach(cell, source->entry->inh ? find_all_inheritors(origin.table, AccessShareLock, NULL) :
			list_make1_oid(origin.table))
	{
		Relation	member = relation_open(lfirst_oid(cell), AccessShareLock);

		if (RELKIND_HAS_STORAGE(member->rd_rel->relkind) &&
			!leads_an_index(lfirst_oid(cell), get_attname(origin.table, origin.column, false)))
			pages = Max(pages, 0) + RelationGetNumberOfBlocks(member);
		relation_close(member, NoLock);
	}
	return pages;
}

bool
key_is_primary(const Source *source, List *key)
{
	Bitmapset  *columns = NULL;

	foreach_ptr(KeyPart, part, primary_key_of(source))
		columns = bms_add_member(columns, part->column);
	return key_is_within(key, columns);
}

static List *
column_inputs(const Source *source, AttrNumber column)
{
	Query	   *view = view_query(source);

	return view == NULL ? list_make1(&column_origins(source)[column - 1]) :
		table_columns_behind(view, (Node *) get_tle_by_resno(view->targetList, column)->expr);
}

bool
key_is_assigned(const Source *source, List *key, List *writes)
{
	Level	   *level = llast(source->levels);

	foreach_ptr(KeyPart, part, key)
	{
		/* An INSTEAD OF trigger's writes do not show yet, so an assignment to the view's column counts. */
		if (source_is_target(source) && get_tle_by_resno(level->query->targetList, part->column) != NULL)
			return true;
		foreach_ptr(TableColumn, origin, column_inputs(source, part->column))
		{
			foreach_ptr(TableUse, write, writes)
			{
				if (use_covers_table(write, origin->table) &&
					columns_overlap(write->assigned_columns, list_make1(get_attname(origin->table, origin->column, false))))
					return true;
			}
		}
	}
	return false;
}
