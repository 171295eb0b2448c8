/*
 * key.c
 *		Choosing the key by which a source is ranged.
 *
 * The choice rests on the catalog alone, never on sizes or statistics: every
 * worker and every restart must make the same one.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "dml/split.h"
#include "query/analysis.h"

/* A valid btree index over all rows. */
typedef struct TableIndex
{
	List	   *columns;		/* numbers; 0 for an expression */
	bool		identifies;		/* unique, and of columns that cannot be null */
} TableIndex;

/* The primary key comes first. */
static List *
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

		index->identifies = form->indisunique;
		for (int i = 0; i < form->indnkeyatts; i++)
		{
			int			column = form->indkey.values[i];

			index->columns = lappend_int(index->columns, column);
			index->identifies &= column > 0 && TupleDescAttr(RelationGetDescr(table), column - 1)->attnotnull;
		}
		if (form->indisvalid && relation->rd_rel->relam == BTREE_AM_OID &&
			RelationGetIndexPredicate(relation) == NIL)
			indexes = form->indisprimary ? lcons(index, indexes) : lappend(indexes, index);
		relation_close(relation, AccessShareLock);
	}
	relation_close(table, NoLock);
	return indexes;
}

/* For each column of a source, the table's column that it shows, or zeros. */
static TableColumn *
column_origins(const Source *source)
{
	int			count = list_length(source->entry->eref->colnames);
	TableColumn *origins = palloc0(count * sizeof(TableColumn));
	Query	   *view = source->entry->relkind == RELKIND_VIEW ? source_query(source) : NULL;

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

/* Or failing that, a unique index that could be one.  NIL if there is none. */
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
resolve_key_column(const Source *source, Node *expression)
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
		key = append_key_part(key, resolve_key_column(source, sort->node), sort->sortby_dir, sort->sortby_nulls);
	return key;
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

static char *
hint_at_key(const Source *source, const Bitmapset *allowed)
{
	StringInfoData names;

	initStringInfo(&names);
	foreach_ptr(KeyPart, part, key_from_columns(source, allowed))
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 quote_identifier(source_column_name(source, part->column)));
	return psprintf("Give key => %s, which keeps such rows in one range.", quote_literal_cstr(names.data));
}

static void
check_key_fits(const Source *source, List *key, List *groupings, const Bitmapset *allowed)
{
	const char *table = get_rel_name(source->entry->relid);

	foreach_ptr(Grouping, grouping, groupings)
	{
		if (!grouping->is_advice && !key_is_within(key, grouping->columns))
			refuse_split(psprintf("%s across ranges", grouping->reason),
						 grouping->chooses_key ?
						 psprintf("Each column of the key of \"%s\" must be joined with = to a column of the "
								  "target, and the statement may write no other value to that column.", table) :
						 psprintf("Rows of \"%s\" that belong together would fall in different ranges.", table),
						 bms_is_empty(allowed) ? CURSOR_HINT : hint_at_key(source, allowed));
	}
	if (key == NIL)
		refuse_split(psprintf("over \"%s\", which has no primary key", table),
					 "Nor has it a unique index on columns that are NOT NULL.",
					 "Name indexed columns that the statement does not change in \"key\"; they need not be "
					 "unique.  Or name another table of the statement in \"over\".");
}

/* "text" is the user's key, or NULL. */
List *
choose_key(const Source *source, const char *text, List *groupings)
{
	List	   *key = text ? key_from_text(source, text) : primary_key_of(source);
	Bitmapset  *allowed = all_columns(source);

	foreach_ptr(Grouping, grouping, groupings)
	{
		if (!grouping->is_advice)
			allowed = bms_intersect(allowed, grouping->columns);
	}
	foreach_ptr(Grouping, grouping, text ? NIL : groupings)
	{
		Bitmapset  *wanted = bms_intersect(allowed, grouping->columns);

		if (grouping->chooses_key && !bms_is_empty(wanted) && !key_is_within(key, wanted))
			key = key_from_columns(source, wanted);
	}
	check_key_fits(source, key, groupings, allowed);
	return key;
}

/* SortBy nodes; unless "qualified", of the columns' bare names. */
List *
key_sort_list(const Split *split, bool qualified)
{
	List	   *sort_list = NIL;

	foreach_ptr(KeyPart, part, split->key)
	{
		SortBy	   *sort = makeNode(SortBy);

		sort->node = qualified ? source_column(split->source, part->column) :
			make_column(NULL, source_column_name(split->source, part->column));
		sort->sortby_dir = part->direction;
		sort->sortby_nulls = part->nulls;
		sort->location = -1;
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

/* The pages that a search by this column must scan for want of an index; -1 if it has its indexes. */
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

static bool
assigns_column(const Split *split, AttrNumber column)
{
	const Source *source = split->source;
	Level	   *level = llast(source->levels);
	Query	   *view;
	List	   *origins;

	if (get_tle_by_resno(level->query->targetList, column) != NULL)
		return true;

	view = source->entry->relkind == RELKIND_VIEW ? source_query(source) : NULL;
	origins = view == NULL ? list_make1(&column_origins(source)[column - 1]) :
		table_columns_behind(view, (Node *) get_tle_by_resno(view->targetList, column)->expr);
	foreach_ptr(TableColumn, origin, origins)
	{
		foreach_ptr(Mention, target, split->statement->mentions)
		{
			if (target->writer != NULL && target->table == origin->table &&
				columns_overlap(target->assigned_columns,
								list_make1(get_attname(origin->table, origin->column, false))))
				return true;
		}
	}
	return false;
}

static bool
key_is_primary(const Split *split)
{
	Bitmapset  *columns = NULL;

	foreach_ptr(KeyPart, part, primary_key_of(split->source))
		columns = bms_add_member(columns, part->column);
	return key_is_within(split->key, columns);
}

void
check_key_is_kept(const Split *split)
{
	Level	   *level = llast(split->source->levels);

	if (level->query->commandType != CMD_UPDATE || level->entry != level->query->resultRelation)
		return;
	foreach_ptr(KeyPart, part, split->key)
	{
		if (assigns_column(split, part->column))
			refuse_split(psprintf("that assigns its key column \"%s\"",
								  source_column_name(split->source, part->column)),
						 MOVED_KEY_DETAIL, MOVED_KEY_HINT);
	}

	/* The writer watches the keys that an UPDATE returns, but cannot within WITH. */
	if (list_length(split->source->levels) > 1 && !key_is_primary(split) &&
		fires_row_trigger(split->statement, TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_UPDATE))
		refuse_split("whose trigger could change its key within WITH", MOVED_KEY_DETAIL,
					 "Leave out \"key\", to range by the primary key.");
}
