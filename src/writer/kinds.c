/*
 * kinds.c
 *		The kinds of writer, and what can be done with a writer's definition.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/json.h"
#include "file/kinds.h"
#include "writer/kinds.h"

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

/* The definitions of the file writers among a writer and its parts, in the order of their positions. */
static List *
file_writer_definitions(Jsonb *definition)
{
	List	   *found;

	if (definition == NULL)
		return NIL;
	found = find_kind(definition)->abandon ? list_make1(definition) : NIL;
	foreach_ptr(Jsonb, part, part_definitions(definition))
		found = list_concat(found, file_writer_definitions(part));
	return found;
}

List *
writer_paths(Jsonb *definition)
{
	List	   *paths = NIL;

	foreach_ptr(Jsonb, part, file_writer_definitions(definition))
		paths = lappend(paths, json_required_text(part, "path"));
	return paths;
}

void
writer_abandon(Jsonb *definition, const ItemEnvironment *environment, Jsonb *position)
{
	ListCell   *part;
	ListCell   *part_position;

	forboth(part, file_writer_definitions(definition), part_position, json_children(position, "writers"))
		find_kind(lfirst(part))->abandon(lfirst(part), environment, lfirst(part_position));
}
