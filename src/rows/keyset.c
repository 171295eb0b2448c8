/*
 * keyset.c
 *		Ordered keys, and conditions that select a range of them.
 *
 * A row comparison such as (a, b) > (1, 2) is wrong for NULLs and for mixed
 * directions, and the OR that is right cannot position an index scan.  So a
 * range is cut into segments that each need only AND: equal leading columns,
 * and bounds on the next.  From (1, 2) to (5, 7) they are
 *
 *		a = 1 AND b > 2;  a = 1 AND b IS NULL;  a > 1 AND a < 5;  a = 5 AND b <= 7
 *
 * A segment's name has two Tests for each column it restricts: one against
 * the lower end and one against the upper.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_operator.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/values.h"
#include "query/tree.h"
#include "rows/keyset.h"

typedef enum Test
{
	TEST_NONE = '-',
	TEST_EQUAL = '=',
	TEST_INSIDE = '<',			/* on the range's side of the end */
	TEST_INSIDE_OR_EQUAL = '[',
	TEST_NULL = 'N',
	TEST_NOT_NULL = 'V'
} Test;

typedef enum End
{
	LOWER_END,
	UPPER_END
} End;

/* One column's share of one end of a range. */
typedef struct ColumnBound
{
	bool		present;
	bool		isnull;
	bool		inclusive;
} ColumnBound;

struct RangeStatement
{
	Keyset	   *keyset;
	const char *text;
	int			flags;
	RangeStatementBuilder build;
	void	   *arg;
	List	   *segments;
	List	   *statements;
	MemoryContext context;
};

/* The number of a bound's binding, and the place of its Test in a segment's name. */
static int
bound_number(int column, End end)
{
	return 2 * column + (int) end;
}

static void
init_column(KeyColumn *column, const SortBy *sort, Form_pg_attribute attribute)
{
	TypeCacheEntry *type = lookup_type_cache(attribute->atttypid,
											 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (sort->sortby_dir == SORTBY_USING)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot order a key with USING"),
				 errhint("Use ASC or DESC.")));
	column->expression = sort->node;
	column->descending = sort->sortby_dir == SORTBY_DESC;
	column->nulls_first = sort->sortby_nulls == SORTBY_NULLS_DEFAULT ? column->descending :
		sort->sortby_nulls == SORTBY_NULLS_FIRST;
	column->type = attribute->atttypid;
	column->typmod = attribute->atttypmod;
	column->comparator.ssup_cxt = CurrentMemoryContext;
	column->comparator.ssup_collation = attribute->attcollation;
	column->comparator.ssup_nulls_first = column->nulls_first;
	PrepareSortSupportFromOrderingOp(column->descending ? type->gt_opr : type->lt_opr,
									 &column->comparator);
}

Keyset *
keyset_create(List *sort_list, TupleDesc desc, const Bindings *params)
{
	Keyset	   *keyset = palloc(sizeof(Keyset));

	keyset->bindings = bindings_copy(params);
	keyset->count = list_length(sort_list);
	keyset->columns = palloc0(keyset->count * sizeof(KeyColumn));
	for (int i = 0; i < keyset->count; i++)
	{
		KeyColumn  *column = &keyset->columns[i];

		init_column(column, list_nth(sort_list, i),
					TupleDescAttr(desc, desc->natts - keyset->count + i));
		for (End end = LOWER_END; end <= UPPER_END; end++)
			bindings_add_hidden(keyset->bindings, column->type);
	}
	return keyset;
}

static int
compare_column(const Keyset *keyset, int i, Key a, Key b)
{
	return ApplySortComparator(a.values[i], a.isnull[i], b.values[i], b.isnull[i],
							   &keyset->columns[i].comparator);
}

int
keyset_compare(const Keyset *keyset, Key a, Key b)
{
	int			order = 0;

	for (int i = 0; order == 0 && i < keyset->count; i++)
		order = compare_column(keyset, i, a, b);
	return order;
}

static Key
allocate_key(const Keyset *keyset)
{
	return (Key) {palloc0(keyset->count * sizeof(Datum)), palloc(keyset->count * sizeof(bool))};
}

Key
keyset_copy(const Keyset *keyset, Key key)
{
	Key			copy = allocate_key(keyset);

	for (int i = 0; i < keyset->count; i++)
	{
		int16		length;
		bool		by_value;

		get_typlenbyval(keyset->columns[i].type, &length, &by_value);
		copy.isnull[i] = key.isnull[i];
		if (!key.isnull[i])
			copy.values[i] = datumCopy(key.values[i], by_value, length);
	}
	return copy;
}

/* A NULL value is a NULL element. */
List *
keyset_to_texts(const Keyset *keyset, Key key)
{
	List	   *texts = NIL;

	for (int i = 0; i < keyset->count; i++)
		texts = lappend(texts, key.isnull[i] ? NULL :
						value_to_text(key.values[i], keyset->columns[i].type));
	return texts;
}

/* No texts give a Key with no values. */
Key
keyset_from_texts(const Keyset *keyset, List *texts)
{
	Key			key;

	if (texts == NIL)
		return (Key) {0};
	key = allocate_key(keyset);
	for (int i = 0; i < keyset->count; i++)
	{
		key.isnull[i] = list_nth(texts, i) == NULL;
		if (!key.isnull[i])
			key.values[i] = value_from_text(list_nth(texts, i),
											getBaseType(keyset->columns[i].type), -1);
	}
	return key;
}

char *
keyset_describe(const Keyset *keyset, Key key)
{
	StringInfoData description;
	const char *separator = "(";

	initStringInfo(&description);
	foreach_ptr(char, value, keyset_to_texts(keyset, key))
	{
		appendStringInfo(&description, "%s%s", separator, value ? value : "null");
		separator = ", ";
	}
	appendStringInfoChar(&description, ')');
	return description.data;
}

/* Names a segment whose first "depth" columns equal those of one end. */
static char *
name_segment(Key key, End end, int depth, Test lower, Test upper)
{
	char	   *name = palloc0(2 * depth + 3);
	char	   *next = name;

	for (int i = 0; i < depth; i++, next += 2)
	{
		next[0] = next[1] = TEST_NONE;
		next[end] = key.isnull[i] ? TEST_NULL : TEST_EQUAL;
	}
	next[LOWER_END] = (char) lower;
	next[UPPER_END] = (char) upper;
	return name;
}

static Test
value_test(ColumnBound bound)
{
	if (!bound.present || bound.isnull)
		return TEST_NONE;
	return bound.inclusive ? TEST_INSIDE_OR_EQUAL : TEST_INSIDE;
}

/* "nulls_inside" says whether NULLs sort on the range's side of the other values. */
static bool
admits_null(ColumnBound bound, bool nulls_inside)
{
	return !bound.present || (bound.isnull ? bound.inclusive : nulls_inside);
}

static bool
admits_values(ColumnBound bound, bool nulls_inside)
{
	return !bound.present || !bound.isnull || !nulls_inside;
}

/* Adds the segments in which column "depth" lies between two bounds. */
static List *
append_segments(List *segments, const Keyset *keyset, Key prefix, End prefix_end, int depth,
				ColumnBound lower, ColumnBound upper)
{
	bool		nulls_first = keyset->columns[depth].nulls_first;
	bool		has_nulls = admits_null(lower, !nulls_first) && admits_null(upper, nulls_first);
	bool		has_values = admits_values(lower, !nulls_first) && admits_values(upper, nulls_first);
	Test		lower_test = value_test(lower);
	Test		upper_test = value_test(upper);

	if (lower_test == TEST_NONE && upper_test == TEST_NONE)
		lower_test = TEST_NOT_NULL;
	if (has_nulls && nulls_first)
		segments = lappend(segments, name_segment(prefix, prefix_end, depth, TEST_NULL, TEST_NONE));
	if (has_values)
		segments = lappend(segments, name_segment(prefix, prefix_end, depth, lower_test, upper_test));
	if (has_nulls && !nulls_first)
		segments = lappend(segments, name_segment(prefix, prefix_end, depth, TEST_NULL, TEST_NONE));
	return segments;
}

static ColumnBound
column_bound(const Keyset *keyset, Key key, int column, bool includes_key)
{
	if (key.values == NULL)
		return (ColumnBound) {0};
	return (ColumnBound) {true, key.isnull[column], includes_key && column == keyset->count - 1};
}

List *
keyset_bind_range(Keyset *keyset, const KeyRange *range)
{
	const ColumnBound open = {0};
	Key			lower = range->lower;
	Key			upper = range->upper;
	int			shared = 0;
	List	   *segments = NIL;

	for (int i = 0; i < keyset->count; i++)
	{
		if (lower.values != NULL)
			bindings_set(keyset->bindings, bound_number(i, LOWER_END), lower.values[i], lower.isnull[i]);
		else
			bindings_set(keyset->bindings, bound_number(i, LOWER_END), (Datum) 0, true);
		bindings_set(keyset->bindings, bound_number(i, UPPER_END), upper.values[i], upper.isnull[i]);
	}

	if (lower.values != NULL)
	{
		while (shared < keyset->count - 1 && compare_column(keyset, shared, lower, upper) == 0)
			shared++;
		if (compare_column(keyset, shared, lower, upper) > 0)
			return NIL;
		for (int i = keyset->count - 1; i > shared; i--)
			segments = append_segments(segments, keyset, lower, LOWER_END, i,
									   column_bound(keyset, lower, i, range->includes_lower), open);
	}
	segments = append_segments(segments, keyset, upper, UPPER_END, shared,
							   column_bound(keyset, lower, shared, range->includes_lower),
							   column_bound(keyset, upper, shared, true));
	for (int i = shared + 1; i < keyset->count; i++)
		segments = append_segments(segments, keyset, upper, UPPER_END, i,
								   open, column_bound(keyset, upper, i, true));
	return segments;
}

/* Qualified, since the search path may hide it behind one that orders otherwise. */
List *
btree_operator_name(Oid type, int16 strategy)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	Oid			operator_id = get_opfamily_member(entry->btree_opf, entry->btree_opintype,
												  entry->btree_opintype, strategy);
	HeapTuple	tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(operator_id));
	Form_pg_operator form;
	List	   *name;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "missing btree operator %d for type %u", strategy, type);
	form = (Form_pg_operator) GETSTRUCT(tuple);
	name = list_make2(makeString(get_namespace_name(form->oprnamespace)),
					  makeString(pstrdup(NameStr(form->oprname))));
	ReleaseSysCache(tuple);
	return name;
}

Node *
make_key_equality(Oid table, AttrNumber column, Node *a, Node *b)
{
	Oid			type = getBaseType(get_atttype(table, column));

	if (!OidIsValid(lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf))
		return make_equality(a, b);
	return (Node *) makeA_Expr(AEXPR_OP, btree_operator_name(type, BTEqualStrategyNumber), a, b, -1);
}

/* IS NULL would look into the fields of a composite value; this form does not. */
Node *
make_null_test(Node *value, bool is_null)
{
	A_Const    *null = makeNode(A_Const);

	null->isnull = true;
	null->location = -1;
	return (Node *) makeSimpleA_Expr(is_null ? AEXPR_NOT_DISTINCT : AEXPR_DISTINCT, "=",
									 value, (Node *) null, -1);
}

static Node *
make_test(const Keyset *keyset, int index, End end, Test test)
{
	const KeyColumn *column = &keyset->columns[index];
	Node	   *value = copyObject(column->expression);
	bool		greater = (end == LOWER_END) != column->descending;
	int16		strategy = BTEqualStrategyNumber;

	if (test == TEST_NONE)
		return NULL;
	if (test == TEST_NULL || test == TEST_NOT_NULL)
		return make_null_test(value, test == TEST_NULL);
	if (test == TEST_INSIDE)
		strategy = greater ? BTGreaterStrategyNumber : BTLessStrategyNumber;
	else if (test == TEST_INSIDE_OR_EQUAL)
		strategy = greater ? BTGreaterEqualStrategyNumber : BTLessEqualStrategyNumber;
	return (Node *) makeA_Expr(AEXPR_OP, btree_operator_name(column->type, strategy), value,
							   make_hidden_reference(bound_number(index, end)), -1);
}

static Node *
keyset_condition(const Keyset *keyset, const char *segment)
{
	Node	   *condition = NULL;

	for (int i = 0; segment[bound_number(i, LOWER_END)] != '\0'; i++)
		for (End end = LOWER_END; end <= UPPER_END; end++)
			condition = make_and(condition,
								 make_test(keyset, i, end, (Test) segment[bound_number(i, end)]));
	return condition;
}

RangeStatement *
range_statement_create(Keyset *keyset, const char *text, int flags,
					   RangeStatementBuilder build, void *arg)
{
	RangeStatement *ranged = palloc(sizeof(RangeStatement));

	*ranged = (RangeStatement) {keyset, text, flags | STATEMENT_WALKS, build, arg, NIL, NIL, CurrentMemoryContext};
	return ranged;
}

Statement *
range_statement_for(RangeStatement *ranged, const char *segment)
{
	MemoryContext caller;
	Statement  *statement;

	for (int i = 0; i < list_length(ranged->segments); i++)
		if (strcmp(list_nth(ranged->segments, i), segment) == 0)
			return list_nth(ranged->statements, i);

	caller = MemoryContextSwitchTo(ranged->context);
	statement = statement_create(ranged->build(keyset_condition(ranged->keyset, segment), ranged->arg),
								 ranged->text, ranged->keyset->bindings, ranged->flags);
	ranged->segments = lappend(ranged->segments, pstrdup(segment));
	ranged->statements = lappend(ranged->statements, statement);
	MemoryContextSwitchTo(caller);
	return statement;
}
