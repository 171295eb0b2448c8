/*
 * composite.c
 *		Gives every item to several writers, in order.
 */
#include "postgres.h"

#include "base/json.h"
#include "writer/kinds.h"

static Writer *
composite_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items)
{
	Writer	   *writer = palloc0(sizeof(Writer));

	writer->methods = &composite_writer_methods;
	foreach_ptr(Jsonb, part, json_children(definition, "writers"))
		writer->parts = lappend(writer->parts, writer_open(part, environment, items));
	if (writer->parts == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("composite writer must have at least one writer")));
	return writer;
}

static uint64
composite_write(Writer *writer, ItemList *items)
{
	uint64		affected = 0;

	foreach_ptr(Writer, part, writer->parts)
	{
		affected += part->methods->write(part, items);

		/* A later writer must not see an item that an earlier one rejected. */
		if (rejection_will_undo(items->item_errors))
			break;
	}
	return affected;
}

const WriterMethods composite_writer_methods = {
	.kind = "composite_writer",
	.open = composite_open,
	.write = composite_write,
};
