/*
 * keyed_query.c
 *		A reader's query with its key, and the statements made from the two.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/values.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "reader/reader.h"
#include "rows/keyed_query.h"
#include "rows/table_keys.h"

#define KEY_COLUMN "stride key %d"

/* Cuts are chosen from a sample of this many pages of a larger table. */
#define SAMPLE_PAGES 100

/* And from at most this many keys, evenly spaced among those read. */
#define MAX_KEPT_KEYS 4096

typedef struct KeySample
{
	const KeyedQuery *keyed;
	SelectStmt *source;
	const KeyRange *range;
	MemoryContext context;
	int64		seen;
	int64		spacing;
	int			count;
	Key			keys[MAX_KEPT_KEYS];
} KeySample;

static SelectStmt *
select_in_order(SelectStmt *source, List *sort_list, KeyedColumns columns, Node *condition)
{
	SelectStmt *select = make_select(NIL, list_make1(make_subquery(copyObject(source), SOURCE_ALIAS, false)));

	if (columns == ITEM_AND_KEY)
		select->targetList = list_make1(make_target(make_column(SOURCE_ALIAS, NULL), NULL));
	foreach_ptr(SortBy, sort, (List *) copyObject(sort_list))
	{
		char	   *name = psprintf(KEY_COLUMN, list_length(select->sortClause));

		select->targetList = lappend(select->targetList, make_target(sort->node, name));
		sort->node = make_column(NULL, name);
		select->sortClause = lappend(select->sortClause, sort);
	}
	select->whereClause = condition;
	return select;
}

static List *
sort_list_of(const Keyset *keyset, bool backward)
{
	List	   *sort_list = NIL;

	for (int i = 0; i < keyset->count; i++)
	{
		SortBy	   *sort = makeNode(SortBy);

		sort->node = keyset->columns[i].expression;
		sort->sortby_dir = keyset->columns[i].descending != backward ? SORTBY_DESC : SORTBY_ASC;
		sort->sortby_nulls = keyset->columns[i].nulls_first != backward ?
			SORTBY_NULLS_FIRST : SORTBY_NULLS_LAST;
		sort->location = -1;
		sort_list = lappend(sort_list, sort);
	}
	return sort_list;
}

SelectStmt *
keyed_select(const KeyedQuery *keyed, SelectStmt *source, KeyedColumns columns, Node *condition)
{
	return select_in_order(source, sort_list_of(keyed->keyset, false), columns, condition);
}

/* The name under which a query shows "table.column", or NULL. */
static const char *
selected_name(SelectStmt *query, const ColumnRef *wanted)
{
	const char *table = strVal(linitial(wanted->fields));
	const char *column = strVal(lsecond(wanted->fields));

	foreach_ptr(ResTarget, target, query->targetList)
	{
		if (equal(target->val, wanted))
			return target->name ? target->name : column;
		if (equal(target->val, make_column(table, NULL)) ||
			(equal(target->val, make_column(NULL, NULL)) && tree_names_relation((Node *) query, table)))
			return column;
	}
	return NULL;
}

/* Resolves a column's number or table, and refuses a column that the reader lacks. */
static void
resolve_key_part(SortBy *sort, SelectStmt *query, TupleDesc desc)
{
	A_Const    *number = (A_Const *) sort->node;
	SelectStmt *holder = make_select(list_make1(make_target(sort->node, NULL)), NIL);

	if (IsA(number, A_Const))
	{
		int			place = IsA(&number->val, Integer) && !number->isnull ? intVal(&number->val) : 0;

		if (place < 1 || place > desc->natts)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					 errmsg("key must name columns of the reader"),
					 errhint("The reader's columns are %s.", column_names(desc))));
		sort->node = make_column(NULL, NameStr(TupleDescAttr(desc, place - 1)->attname));
	}
	foreach_ptr(ColumnRef, ref, tree_find((Node *) holder, T_ColumnRef))
	{
		const char *name = list_length(ref->fields) == 2 && IsA(lsecond(ref->fields), String) ?
			selected_name(query, ref) : NULL;

		if (name != NULL)
			ref->fields = list_make1(makeString(pstrdup(name)));
		name = NameListToString(ref->fields);
		if (list_length(ref->fields) == 1 ? column_index(desc, name) < 0 :
			strcmp(strVal(linitial(ref->fields)), PARAMS_QUALIFIER) != 0)
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_COLUMN),
					 errmsg("key column \"%s\" is not a column of the reader", name),
					 errhint("Select it in the reader's query, whose columns are %s.", column_names(desc))));
	}
}

KeyedQuery *
keyed_query_create(SelectStmt *query, const char *text, List *sort_list, Bindings *params)
{
	KeyedQuery *keyed = palloc(sizeof(KeyedQuery));
	TupleDesc	columns = statement_columns(statement_create((Node *) query, text, params, 0));

	check_distinct_columns(columns, "reader");
	if (list_length(sort_list) > INDEX_MAX_KEYS)
		ereport(ERROR,
				(errcode(ERRCODE_TOO_MANY_COLUMNS),
				 errmsg("key can have at most %d columns", INDEX_MAX_KEYS)));
	foreach_ptr(SortBy, sort, sort_list)
		resolve_key_part(sort, query, columns);

	keyed->query = query;
	keyed->text = text;
	keyed->desc = leading_columns(columns, columns->natts);
	keyed->ordered = statement_create((Node *) select_in_order(query, sort_list, ITEM_AND_KEY, NULL),
									  text, params, 0);
	keyed->analyzed = linitial(statement_queries(keyed->ordered));
	keyed->keyset = keyset_create(sort_list, statement_columns(keyed->ordered), params);
	if (depends_on_volatile(keyed->analyzed, keyed_query_key_targets(keyed)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("key cannot depend on a volatile function"),
				 errdetail("A row must have the same key each time it is read.")));
	return keyed;
}

Node *
keyed_query_key_targets(const KeyedQuery *keyed)
{
	return (Node *) list_copy_tail(keyed->analyzed->targetList, keyed->desc->natts);
}

bool
keyed_column_origin(const KeyedQuery *keyed, int index, TableColumn *origin)
{
	return trace_to_table_column(keyed->analyzed,
								 (Node *) list_nth_node(TargetEntry, keyed->analyzed->targetList, index)->expr,
								 origin);
}

static char *
constant_text(A_Const *constant)
{
	if (constant->isnull)
		return "NULL";
	if (IsA(&constant->val, Integer))
		return psprintf("%d", intVal(&constant->val));
	return IsA(&constant->val, String) ? quote_literal_cstr(strVal(&constant->val)) : nodeToString(&constant->val);
}

/* The words of a raw expression, the same however it was spelled. */
static bool
append_words(Node *node, StringInfo text)
{
	if (node == NULL)
		return false;
	if (IsA(node, A_Expr))
	{
		append_words(((A_Expr *) node)->lexpr, text);
		appendStringInfo(text, "%s ", strVal(llast(((A_Expr *) node)->name)));
		return append_words(((A_Expr *) node)->rexpr, text);
	}
	if (IsA(node, FuncCall))
		appendStringInfo(text, "%s of ", strVal(llast(((FuncCall *) node)->funcname)));
	else if (IsA(node, ColumnRef))
		appendStringInfo(text, "%s ", NameListToString(((ColumnRef *) node)->fields));
	else if (IsA(node, A_Const))
		appendStringInfo(text, "%s ", constant_text((A_Const *) node));
	return raw_expression_tree_walker(node, append_words, text);
}

static char *
key_part_text(const KeyedQuery *keyed, int part)
{
	TargetEntry *target = list_nth(keyed->analyzed->targetList, keyed->desc->natts + part);
	StringInfoData text;

	initStringInfo(&text);
	append_words(keyed->keyset->columns[part].expression, &text);
	if (OidIsValid(exprCollation((Node *) target->expr)) &&
		exprCollation((Node *) target->expr) != DEFAULT_COLLATION_OID)
		appendStringInfo(&text, "COLLATE %s ", get_collation_name(exprCollation((Node *) target->expr)));
	return text.data;
}

/* A wider integer orders as the narrower did. */
static const char *
key_type_name(Oid type)
{
	return type_is_integer(type) ? "integer" :
		format_type_extended(getBaseType(type), -1, FORMAT_TYPE_FORCE_QUALIFY);
}

char *
keyed_query_signature(const KeyedQuery *keyed)
{
	StringInfoData signature;

	initStringInfo(&signature);
	for (int i = 0; i < keyed->keyset->count; i++)
	{
		const KeyColumn *column = &keyed->keyset->columns[i];

		appendStringInfo(&signature, "%s%s%s%s", i > 0 ? ", " : "", key_part_text(keyed, i),
						 key_type_name(column->type), column->descending ? " DESC" : "");
		if (column->nulls_first != column->descending)
			appendStringInfoString(&signature, column->nulls_first ? " NULLS FIRST" : " NULLS LAST");
	}
	return signature.data;
}

char *
keyed_query_key_table(const KeyedQuery *keyed)
{
	TableColumn origin;

	if (!keyed_column_origin(keyed, keyed->desc->natts, &origin))
		return NULL;
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(origin.table)),
									  get_rel_name(origin.table));
}

static bool
add_one_row(TupleTableSlot *row, void *chunk)
{
	chunk_add_row(chunk, row);
	return false;
}

Key
keyed_query_last_key(const KeyedQuery *keyed)
{
	SelectStmt *select = select_in_order(keyed->query, sort_list_of(keyed->keyset, true),
										 KEY_ONLY, NULL);
	Chunk	   *found = chunk_create(1, MAX_CHUNK_BYTES);

	select->limitCount = make_integer(1);
	select->limitOption = LIMIT_OPTION_COUNT;
	statement_run(statement_create((Node *) select, keyed->text, keyed->keyset->bindings, 0),
				  add_one_row, found);
	return found->count > 0 ? item_key(keyed, KEY_ONLY, found->items) : (Key) {0};
}

/* The query over a sample of its one table, or NULL if there is none worth sampling. */
static SelectStmt *
sampled_query(const KeyedQuery *keyed)
{
	SelectStmt *query = copyObject(keyed->query);
	RangeTableSample *sample = makeNode(RangeTableSample);
	A_Const    *percent = makeNode(A_Const);
	double		pages;

	if (list_length(query->fromClause) != 1 || !IsA(linitial(query->fromClause), RangeVar) ||
		query->withClause != NULL)
		return NULL;
	pages = table_pages(RangeVarGetRelid(linitial(query->fromClause), AccessShareLock, false));
	if (pages < 4 * SAMPLE_PAGES)
		return NULL;

	percent->val.fval = *makeFloat(psprintf("%g", 100 * SAMPLE_PAGES / pages));
	percent->location = -1;
	sample->relation = linitial(query->fromClause);
	sample->method = list_make2(makeString("pg_catalog"), makeString("system"));
	sample->args = list_make1(percent);
	sample->location = -1;
	query->fromClause = list_make1(sample);
	return query;
}

static bool
sample_key(TupleTableSlot *row, void *arg)
{
	KeySample  *sample = arg;
	Key			key = row_key(sample->keyed, row);
	MemoryContext caller;

	if (keyset_compare(sample->keyed->keyset, key, sample->range->upper) >= 0)
		return false;
	if (sample->seen++ % sample->spacing != 0)
		return true;
	if (sample->count == MAX_KEPT_KEYS)
	{
		sample->count /= 2;
		sample->spacing *= 2;
		for (Size i = 0; i < (Size) sample->count; i++)
			sample->keys[i] = sample->keys[2 * i];
	}
	caller = MemoryContextSwitchTo(sample->context);
	sample->keys[sample->count++] = keyset_copy(sample->keyed->keyset, key);
	MemoryContextSwitchTo(caller);
	return true;
}

static Node *
build_sample(Node *condition, void *arg)
{
	KeySample  *sample = arg;

	return (Node *) keyed_select(sample->keyed, sample->source, KEY_ONLY, condition);
}

static KeySample *
sample_keys(const KeyedQuery *keyed, SelectStmt *source, const KeyRange *range)
{
	KeySample  *sample = palloc0(sizeof(KeySample));
	RangeStatement *keys = range_statement_create(keyed->keyset, keyed->text, 0, build_sample, sample);

	sample->keyed = keyed;
	sample->source = source;
	sample->range = range;
	sample->context = CurrentMemoryContext;
	sample->spacing = 1;
	foreach_ptr(char, segment, source != NULL ? keyset_bind_range(keyed->keyset, range) : NIL)
		statement_run(range_statement_for(keys, segment), sample_key, sample);
	return sample;
}

List *
keyed_query_cuts(const KeyedQuery *keyed, int parts, const KeyRange *range)
{
	KeySample  *sample = sample_keys(keyed, sampled_query(keyed), range);
	List	   *cuts = NIL;

	if (sample->count < 4 * parts)
		sample = sample_keys(keyed, keyed->query, range);
	for (int part = 1; part < parts && sample->count > 0; part++)
	{
		Key		   *cut = &sample->keys[(int64) sample->count * part / parts];

		if (cuts == NIL || keyset_compare(keyed->keyset, *(Key *) llast(cuts), *cut) < 0)
			cuts = lappend(cuts, cut);
	}
	return cuts;
}
