/*
 * key_reader.c
 *		Reads the keys that cut a statement's source into ranges.
 *
 * It has none of the statement's conditions, so that a chunk is bounded by the
 * rows it scans, except those that spare it most of the table.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "dml/clock.h"
#include "dml/split.h"
#include "reader/paging.h"

/* Conditions are worth having if they make the scan this many times cheaper. */
#define CONDITION_ADVANTAGE 2

/* Each one that is weighed costs a plan. */
#define MAX_WEIGHED_CONDITIONS 32

/* A table up to this size may be scanned by every chunk. */
#define MAX_UNINDEXED_BYTES (32.0 * 1024 * 1024)

typedef enum ScanOrder
{
	ANY_ORDER,
	KEY_ORDER
} ScanOrder;

/* The paging reader's, but with the clock of the instance. */
typedef struct KeyReaderMethods
{
	ReaderMethods base;
	TimestampTz instant;
} KeyReaderMethods;

typedef struct ReaderCall
{
	Reader	   *reader;
	int			workers;
	List	   *parts;
	Jsonb	   *bounds;
	Jsonb	   *position;
	Chunk	   *chunk;
	Refetch	   *refetches;
	int			count;
} ReaderCall;

typedef struct ConditionTrial
{
	Statement  *statement;
	bool		is_volatile;
} ConditionTrial;

static ResTarget *
column_target(const Split *split, AttrNumber column)
{
	return make_target(source_column(split->source, column), NULL);
}

static SelectStmt *
select_keys(const Split *split, List *conditions)
{
	SelectStmt *select = make_select(NIL, list_make1(split->source->name));

	foreach_ptr(KeyPart, part, split->key)
		select->targetList = lappend(select->targetList, column_target(split, part->column));
	foreach_ptr(Node, condition, conditions)
		select->whereClause = make_and(select->whereClause, condition);
	return select;
}

static void
analyze_condition(void *arg)
{
	ConditionTrial *trial = arg;

	trial->is_volatile = contain_volatile_functions(linitial(statement_queries(trial->statement)));
}

/* The conditions that mean the same, and have the same value, with the source alone. */
static List *
own_conditions(const Split *split)
{
	const DmlStatement *statement = split->statement;
	bool		has_with = tree_find(statement->raw->stmt, T_CommonTableExpr) != NIL;
	List	   *conditions = NIL;

	foreach_ptr(Node, condition, split->source->where ? conjuncts_of(*split->source->where) : NIL)
	{
		Node	   *select = (Node *) select_keys(split, list_make1(condition));
		ConditionTrial trial = {statement_create(select, statement->text, statement->params, 0), false};
		ErrorData  *error;

		/* A subquery's table might be the name of a WITH query. */
		if (has_with && tree_find(select, T_SubLink) != NIL)
			continue;
		error = try_in_subtransaction(analyze_condition, &trial);
		if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
			ReThrowError(error);
		if (error == NULL && !trial.is_volatile && list_length(conditions) < MAX_WEIGHED_CONDITIONS)
			conditions = lappend(conditions, condition);
	}
	return conditions;
}

static Cost
scan_cost(const Split *split, List *conditions, ScanOrder order)
{
	SelectStmt *select = select_keys(split, conditions);

	if (order == KEY_ORDER)
		select->sortClause = key_sort_list(split, true);
	return statement_plan(statement_create((Node *) select, split->statement->text, split->statement->params,
										   order == KEY_ORDER ? STATEMENT_AVOID_SORT : 0))->planTree->total_cost;
}

/* Leaves out mere filters: an error in one could not be skipped here. */
static List *
useful_conditions(const Split *split, List *conditions, ScanOrder order)
{
	List	   *useful = conditions;
	Cost		cost;

	if (conditions == NIL)
		return NIL;
	cost = scan_cost(split, conditions, order);
	if (cost * CONDITION_ADVANTAGE >= scan_cost(split, NIL, order))
		return NIL;
	foreach_ptr(Node, condition, conditions)
	{
		List	   *others = list_delete_ptr(list_copy(useful), condition);

		if (others != NIL && scan_cost(split, others, order) < cost * CONDITION_ADVANTAGE)
			useful = others;
	}
	return useful;
}

/* The column whose index finds the rows of some keys: the key's first, the primary key's, or none. */
static AttrNumber
choose_lead_column(const Split *split, bool checking)
{
	const Source *source = split->source;
	AttrNumber	first = ((KeyPart *) linitial(split->key))->column;
	double		pages = unindexed_pages(source, first);
	List	   *primary_key = pages >= 0 ? primary_key_of(source) : NIL;
	const char *table = get_rel_name(source->entry->relid);
	const char *hint = psprintf("Create an index on \"%s\", or name indexed columns in \"key\".",
								source_column_name(source, first));

	if (primary_key != NIL && unindexed_pages(source, ((KeyPart *) linitial(primary_key))->column) < pages)
		return ((KeyPart *) linitial(primary_key))->column;

	/* A step that has begun is not given up because its table has grown. */
	if (checking && pages * BLCKSZ > MAX_UNINDEXED_BYTES)
		refuse_split(psprintf("over \"%s\" by a key that has no index", table),
					 "Every chunk would scan the whole table.", hint);
	return pages > 0 ? InvalidAttrNumber : first;
}

static Reader *
open_with(Split *split, List *conditions, AttrNumber lead)
{
	SelectStmt *select = select_keys(split, conditions);

	split->lead_column = 0;
	while (split->lead_column < list_length(split->key) &&
		   ((KeyPart *) list_nth(split->key, split->lead_column))->column != lead)
		split->lead_column++;
	if (lead == InvalidAttrNumber)
		split->lead_column = -1;
	else if (split->lead_column == list_length(split->key))
		select->targetList = lappend(select->targetList, column_target(split, lead));
	split->keys = keyed_query_create(select, split->statement->text, key_sort_list(split, false),
									 split->statement->params);
	return paging_reader_create(split->keys, READ_CURRENT_KEYS);
}

static void
call_divide(void *arg)
{
	ReaderCall *call = arg;

	call->parts = paging_reader_methods.divide(call->reader, call->workers);
}

static void
call_seek(void *arg)
{
	ReaderCall *call = arg;

	paging_reader_methods.seek(call->reader, call->bounds, call->position);
}

static void
call_read(void *arg)
{
	ReaderCall *call = arg;

	paging_reader_methods.read(call->reader, call->chunk);
}

static void
call_refetch(void *arg)
{
	ReaderCall *call = arg;

	paging_reader_methods.refetch(call->reader, call->refetches, call->count, call->chunk);
}

static ReaderCall
call_reader(Action action, ReaderCall call)
{
	run_as_of(((const KeyReaderMethods *) call.reader->methods)->instant, action, &call);
	return call;
}

static List *
key_reader_divide(Reader *reader, int workers)
{
	return call_reader(call_divide, (ReaderCall) {reader, .workers = workers}).parts;
}

static void
key_reader_seek(Reader *reader, Jsonb *bounds, Jsonb *position)
{
	call_reader(call_seek, (ReaderCall) {reader, .bounds = bounds, .position = position});
}

static void
key_reader_read(Reader *reader, Chunk *chunk)
{
	call_reader(call_read, (ReaderCall) {reader, .chunk = chunk});
}

static void
key_reader_refetch(Reader *reader, Refetch *refetches, int count, Chunk *chunk)
{
	call_reader(call_refetch, (ReaderCall) {reader, .chunk = chunk, .refetches = refetches, .count = count});
}

/* Sets split->keys and split->lead_column. */
Reader *
key_reader_create(Split *split, const ItemEnvironment *environment)
{
	KeyReaderMethods *methods = palloc(sizeof(KeyReaderMethods));
	AttrNumber	lead = choose_lead_column(split, environment->checking);
	List	   *conditions = environment->checking ? NIL : own_conditions(split);
	Reader	   *reader = open_with(split, useful_conditions(split, conditions, ANY_ORDER), lead);

	/* A walk along the key has use only for conditions that shorten the walk. */
	if (!paging_reader_holds_result(reader) && conditions != NIL)
		reader = open_with(split, useful_conditions(split, conditions, KEY_ORDER), lead);
	if (!paging_reader_holds_result(reader))
		split->lead_column = -1;

	*methods = (KeyReaderMethods) {paging_reader_methods, environment->launched_at};
	methods->base.divide = key_reader_divide;
	methods->base.seek = key_reader_seek;
	methods->base.read = key_reader_read;
	methods->base.refetch = key_reader_refetch;
	methods->base.guard = NULL;
	reader->methods = &methods->base;
	return reader;
}
