/*
 * writer.c
 *		The kinds of writer, and the restart state of a tree of them.
 */
#include "postgres.h"

#include "base/json.h"
#include "file/file_writer.h"
#include "miscadmin.h"
#include "writer/kinds.h"
#include "writer/writer.h"

static const WriterMethods *const writer_kinds[] = {
	&table_writer_methods,
	&sql_writer_methods,
	&csv_writer_methods,
	&jsonl_writer_methods,
	&composite_writer_methods,
	&classifier_writer_methods,
};

static const WriterMethods *
find_kind(Jsonb *definition)
{
	const char *kind = json_text(definition, "kind");

	check_stack_depth();
	for (int i = 0; kind != NULL && i < (int) lengthof(writer_kinds); i++)
		if (strcmp(writer_kinds[i]->kind, kind) == 0)
			return writer_kinds[i];
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("value given as a writer is not a writer"),
			 errhint("Make one with a function such as stride.table_writer().")));
}

Writer *
writer_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items)
{
	return find_kind(definition)->open(definition, environment, items);
}

/* A classifier's writers are the members of an object, a composite's the elements of an array. */
static List *
part_definitions(Jsonb *definition)
{
	Jsonb	   *by_class = json_child(definition, "writers");
	List	   *parts = NIL;

	if (find_kind(definition) != &classifier_writer_methods)
		return json_children(definition, "writers");
	foreach_ptr(char, class, json_keys(by_class))
		parts = lappend(parts, json_child(by_class, class));
	return parts;
}

List *
writer_paths(Jsonb *definition)
{
	List	   *paths = NIL;

	if (definition == NULL)
		return NIL;
	if (find_kind(definition)->writes_files)
		return list_make1(json_required_text(definition, "path"));
	foreach_ptr(Jsonb, part, part_definitions(definition))
		paths = list_concat(paths, writer_paths(part));
	return paths;
}

List *
writer_and_parts(Writer *writer)
{
	List	   *all = list_make1(writer);

	foreach_ptr(Writer, part, writer->parts)
		all = list_concat(all, writer_and_parts(part));
	return all;
}

static List *
positioned_writers(Writer *writer)
{
	List	   *positioned = writer->methods->checkpoint ? list_make1(writer) : NIL;

	foreach_ptr(Writer, part, writer->parts)
		positioned = list_concat(positioned, positioned_writers(part));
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
