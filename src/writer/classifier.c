/*
 * classifier.c
 *		Gives each item to one of several writers.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "base/json.h"
#include "chunk/processor.h"
#include "pg_stride.h"
#include "query/tree.h"
#include "writer/kinds.h"

#define CLASS_ALIAS "stride class"

typedef struct ClassifierWriter
{
	Writer		base;
	Statement  *classify;		/* gives a class, and the index of its item */
	List	   *classes;		/* a name for each of base.parts */
} ClassifierWriter;

typedef struct Classification
{
	ItemList   *items;
	MemoryContext context;
	char	  **classes;		/* for each item; NULL if it has none */
} Classification;

static Statement *
prepare_classifier(const char *text, Bindings *params, TupleDesc items)
{
	SelectStmt *query = parse_query_or_expression(text, "classifier");
	Node	   *as_text = make_cast(make_column(CLASS_ALIAS, CLASS_ALIAS), TEXTOID);
	RangeSubselect *named;

	if (processor_create(query, text, params, items)->desc->natts != 1)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("classifier must return one column"),
				 errhint("Give an expression over item whose value names one of the writers.")));
	named = (RangeSubselect *) make_subquery(query, CLASS_ALIAS, false);
	named->alias->colnames = list_make1(makeString(CLASS_ALIAS));
	return processor_create(make_select(list_make1(make_target(as_text, NULL)), list_make1(named)),
							text, params, items)->statement;
}

static Writer *
classifier_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items)
{
	ClassifierWriter *writer = palloc0(sizeof(ClassifierWriter));
	Jsonb	   *writers = json_child(definition, "writers");

	writer->classes = json_keys(writers);
	if (writer->classes == NIL || !JB_ROOT_IS_OBJECT(writers))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("writers of a classifier must be a JSON object with a writer for each class"),
				 errhint("Write it like jsonb_build_object('new', stride.table_writer('t'), 'old', ...).")));
	writer->classify = prepare_classifier(json_required_text(definition, "classify"),
										  environment->params, items);
	writer->base.methods = &classifier_writer_methods;
	writer->base.statements = list_make1(writer->classify);
	writer->base.rejects_cleanly = true;
	foreach_ptr(char, class, writer->classes)
	{
		Writer	   *part = writer_open(json_child(writers, class), environment, items);

		writer->base.parts = lappend(writer->base.parts, part);
		writer->base.rejects_cleanly &= part->rejects_cleanly;
	}
	return &writer->base;
}

static bool
note_class(TupleTableSlot *row, void *arg)
{
	Classification *result = arg;
	MemoryContext caller;
	int			index;

	slot_getallattrs(row);
	index = DatumGetInt32(row->tts_values[1]);
	if (row->tts_isnull[0])
		return true;
	if (result->classes[index] != NULL)
	{
		result->items->item_errors->suspect = result->items->items[index].ordinal;
		ereport(ERROR,
				(errcode(ERRCODE_CARDINALITY_VIOLATION),
				 errmsg("classifier returned more than one class for an item")));
	}
	caller = MemoryContextSwitchTo(result->context);
	result->classes[index] = TextDatumGetCString(row->tts_values[0]);
	MemoryContextSwitchTo(caller);
	return true;
}

/* Returns -1 if no writer has this class. */
static int
find_part(const ClassifierWriter *writer, const char *class)
{
	for (int i = 0; class != NULL && i < list_length(writer->classes); i++)
		if (strcmp(list_nth(writer->classes, i), class) == 0)
			return i;
	return -1;
}

static void
reject_unmatched(ItemList *items, const ChunkItem *item, const char *class)
{
	MemoryContext caller = MemoryContextSwitchTo(items->item_errors->context);

	reject_item(items->item_errors, item->ordinal, PHASE_WRITE,
				error_create(ERRCODE_STRIDE_ITEM_NOT_APPLIED,
							 class ? psprintf("classifier has no writer for class \"%s\"", class) :
							 "classifier returned no class for an item",
							 psprintf("The item is %s.", item_to_string(items->desc, item)),
							 "Add a writer for it, or filter it out in the processor."));
	MemoryContextSwitchTo(caller);
}

/* For each item, the place of its writer among the parts, or -1 if it was rejected. */
static int *
choose_parts(ClassifierWriter *writer, ItemList *items)
{
	Classification result = {items, CurrentMemoryContext, palloc0(items->count * sizeof(char *))};
	int		   *chosen = palloc(items->count * sizeof(int));

	statement_run_on(writer->classify, items, note_class, &result);
	for (int i = 0; i < items->count; i++)
	{
		chosen[i] = find_part(writer, result.classes[i]);
		if (chosen[i] < 0)
			reject_unmatched(items, &items->items[i], result.classes[i]);
	}
	return chosen;
}

static uint64
classifier_write(Writer *base, ItemList *items)
{
	int		   *chosen = choose_parts((ClassifierWriter *) base, items);
	ItemList	share = {items->desc, palloc(items->count * sizeof(ChunkItem)), 0, items->item_errors, items->places};
	uint64		affected = 0;

	for (int place = 0; place < list_length(base->parts); place++)
	{
		Writer	   *part = list_nth(base->parts, place);

		if (rejection_will_undo(items->item_errors))
			break;
		share.count = 0;
		for (int i = 0; i < items->count; i++)
			if (chosen[i] == place)
				share.items[share.count++] = items->items[i];

		/* An empty list asks whether any writer fails with no item at all. */
		if (share.count > 0 || items->count == 0)
			affected += part->methods->write(part, &share);
	}
	return affected;
}

const WriterMethods classifier_writer_methods = {
	.kind = "classifier_writer",
	.open = classifier_open,
	.write = classifier_write,
};
