/*
 * writer.c
 *		What is done to a writer and all its parts together.
 */
#include "postgres.h"

#include "base/json.h"
#include "writer/writer.h"

List *
writer_and_parts(Writer *writer)
{
	List	   *all = list_make1(writer);

	foreach_ptr(Writer, part, writer->parts)
		all = list_concat(all, writer_and_parts(part));
	return all;
}

List *
writer_statements(Writer *writer)
{
	List	   *statements = NIL;

	foreach_ptr(Writer, part, writer_and_parts(writer))
		statements = list_concat(statements, part->statements);
	return statements;
}

static List *
positioned_writers(Writer *writer)
{
	List	   *positioned = NIL;

	foreach_ptr(Writer, part, writer_and_parts(writer))
	{
		if (part->methods->checkpoint != NULL)
			positioned = lappend(positioned, part);
	}
	return positioned;
}

bool
writer_has_position(Writer *writer)
{
	return positioned_writers(writer) != NIL;
}

/*
 * "position" is NULL at the start.  A step that has committed items gives an
 * object, which is empty if none of its writers had a position.
 */
void
writer_seek(Writer *writer, Jsonb *position)
{
	List	   *writers = positioned_writers(writer);
	List	   *positions = json_children(position, "writers");

	if (position != NULL && list_length(positions) != list_length(writers))
		report_unfit_checkpoint("The step now writes a different number of files.");
	for (int i = 0; i < list_length(writers); i++)
	{
		Writer	   *part = list_nth(writers, i);

		part->methods->seek(part, position ? list_nth(positions, i) : NULL);
	}
}

void
writer_settle(Writer *writer, bool keep)
{
	foreach_ptr(Writer, part, positioned_writers(writer))
		part->methods->settle(part, keep);
}

/* NULL if no part has a position. */
Jsonb *
writer_checkpoint(Writer *writer)
{
	List	   *positions = NIL;
	JsonBuilder builder;

	foreach_ptr(Writer, part, positioned_writers(writer))
		positions = lappend(positions, part->methods->checkpoint(part));
	if (positions == NIL)
		return NULL;
	json_begin(&builder);
	json_put_children(&builder, "writers", positions);
	return json_finish(&builder);
}

void
writer_finish(Writer *writer)
{
	foreach_ptr(Writer, part, positioned_writers(writer))
		part->methods->finish(part);
}
