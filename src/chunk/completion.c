/*
 * completion.c
 *		Ending a chunk by its items: group_by and complete_when.
 *
 * We read somewhat more than the chunk should need, look for its end, and read
 * again with a larger size if it is not there.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/json.h"
#include "chunk/completion.h"
#include "chunk/processor.h"
#include "pg_stride.h"
#include "query/tree.h"

struct Completion
{
	Processor  *groups;			/* gives each item's business key */
	FmgrInfo   *equals;			/* for each column of that */
	Processor  *predicate;
	int			last_count;
};

static bool
is_aggregate(const FuncCall *call)
{
	FuncCandidateList candidate = FuncnameGetCandidates(call->funcname, -1, NIL, false, false, false, true);

	return candidate != NULL && get_func_prokind(candidate->oid) == PROKIND_AGGREGATE;
}

/* In complete_when, an aggregate covers the chunk up to and including the item. */
static void
make_aggregates_cumulative(SelectStmt *query)
{
	List	   *in_subqueries = NIL;

	foreach_ptr(SubLink, link, tree_find((Node *) query, T_SubLink))
		in_subqueries = list_concat(in_subqueries, tree_find(link->subselect, T_FuncCall));
	foreach_ptr(FuncCall, call, tree_find((Node *) query, T_FuncCall))
	{
		if (call->over != NULL || list_member_ptr(in_subqueries, call) || !is_aggregate(call))
			continue;
		call->over = makeNode(WindowDef);
		call->over->frameOptions = FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS |
			FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_CURRENT_ROW;
		call->over->location = -1;
	}
}

static void
open_groups(Completion *completion, const char *text, Bindings *params, TupleDesc items)
{
	TupleDesc	desc;

	completion->groups = processor_create_for_values(parse_query_or_expression(text, "group_by"),
													 text, params, items);
	desc = completion->groups->desc;
	completion->equals = palloc(desc->natts * sizeof(FmgrInfo));
	for (int i = 0; i < desc->natts; i++)
	{
		Oid			type = TupleDescAttr(desc, i)->atttypid;
		Oid			equals = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;

		if (!OidIsValid(equals))
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_FUNCTION),
					 errmsg("cannot group by type %s, which has no equality operator", format_type_be(type)),
					 errhint("Cast it to another type, such as text.")));
		fmgr_info(get_opcode(equals), &completion->equals[i]);
	}
}

static void
open_predicate(Completion *completion, const char *text, Bindings *params, TupleDesc items)
{
	SelectStmt *query = parse_query_or_expression(text, "complete_when");

	if (query->fromClause == NIL)
		make_aggregates_cumulative(query);
	completion->predicate = processor_create_for_values(query, text, params, items);
	check_single_column(completion->predicate->desc, "complete_when", BOOLOID);
}

Completion *
completion_open(const StepDefinition *step, Bindings *params, TupleDesc items)
{
	const char *group_by = json_text(step->options, "group_by");
	const char *complete_when = json_text(step->options, "complete_when");
	Completion *completion;

	if (group_by == NULL && complete_when == NULL)
		return NULL;
	completion = palloc0(sizeof(Completion));
	if (group_by != NULL)
		open_groups(completion, group_by, params, items);
	if (complete_when != NULL)
		open_predicate(completion, complete_when, params, items);
	return completion;
}

bool
completion_has_groups(const Completion *completion)
{
	return completion != NULL && completion->groups != NULL;
}

static ItemList
evaluate(Processor *expression, TupleDesc desc, const Chunk *chunk)
{
	ItemErrors *item_errors = palloc0(sizeof(ItemErrors));
	ItemList	readable = {desc, palloc(chunk->count * sizeof(ChunkItem)), 0, item_errors};

	for (int i = 0; i < chunk->count; i++)
		if (chunk->items[i].values != NULL)
			readable.items[readable.count++] = chunk->items[i];
	return processor_run(expression, &readable);
}

static bool
in_same_group(const Completion *completion, const ChunkItem *a, const ChunkItem *b)
{
	TupleDesc	desc = completion->groups->desc;

	for (int i = 0; i < desc->natts; i++)
	{
		if (a->isnull[i] != b->isnull[i] ||
			(!a->isnull[i] &&
			 !DatumGetBool(FunctionCall2Coll(&completion->equals[i], TupleDescAttr(desc, i)->attcollation,
											 a->values[i], b->values[i]))))
			return false;
	}
	return true;
}

/*
 * An unreadable item between two of a group belongs to it.  Returns the place
 * after the last group that is known to be whole.
 */
static int
mark_groups(const Completion *completion, TupleDesc desc, Chunk *chunk)
{
	ItemList	keys = evaluate(completion->groups, desc, chunk);
	int			last_start = keys.count > 0 ? keys.items[0].ordinal : chunk->count;

	for (int i = 1; i < keys.count; i++)
	{
		if (!in_same_group(completion, &keys.items[i - 1], &keys.items[i]))
			last_start = keys.items[i].ordinal;
		else
			for (int item = keys.items[i - 1].ordinal + 1; item <= keys.items[i].ordinal; item++)
				chunk->items[item].tied = chunk->items[item].grouped = true;
	}
	return chunk->is_last || chunk->ends_stretch ? chunk->count : last_start;
}

/* The place after the first item for which the predicate holds, or "otherwise". */
static int
find_completing_item(const Completion *completion, TupleDesc desc, const Chunk *chunk, int otherwise)
{
	ItemList	results = evaluate(completion->predicate, desc, chunk);

	for (int i = 0; i < results.count; i++)
		if (!results.items[i].isnull[0] && DatumGetBool(results.items[i].values[0]))
			return Min(results.items[i].ordinal + 1, otherwise);
	return otherwise;
}

/* Returns -1 if more must be read to find the end. */
static int
find_end(const Completion *completion, TupleDesc desc, Chunk *chunk, int size, bool memory_is_full)
{
	int			whole = completion->groups ? mark_groups(completion, desc, chunk) : chunk->count;
	int			end = completion->predicate ? find_completing_item(completion, desc, chunk, size) : size;

	while (end < chunk->count && chunk->items[end].tied)
		end++;
	if (end <= whole)
		return end;
	if (!chunk->is_last && !memory_is_full && chunk_is_full(chunk))
		return -1;

	/* No more can be read for this chunk, so end it after the last whole group. */
	end = whole;
	while (end > 0 && end < chunk->count && chunk->items[end].tied)
		end--;
	return end > 0 || chunk->count == 0 ? end : -1;
}

int
completion_read(Completion *completion, Reader *reader, Chunk *chunk, bool size_is_binding)
{
	int			size = size_is_binding || completion->predicate == NULL ? chunk->max_items : MAX_CHUNK_ITEMS;
	int			expected = completion->last_count > 0 ? completion->last_count : chunk->max_items;
	int			end;

	chunk->mark_ties = true;
	chunk->max_items = completion->predicate ? Min(expected, size) : size;
	chunk->max_items += chunk->max_items / 8 + 1;
	for (;;)
	{
		bool		memory_is_full;

		reader->methods->read(reader, chunk);
		memory_is_full = chunk->bytes >= chunk->max_bytes;
		if ((end = find_end(completion, reader->desc, chunk, size, memory_is_full)) >= 0)
			break;
		if (memory_is_full)
			chunk->max_bytes *= 2;
		else
			chunk->max_items *= 2;
		chunk_clear(chunk);
	}
	completion->last_count = end;
	return end;
}
