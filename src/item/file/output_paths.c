/*
 * output_paths.c
 *		Making sure that no partition writes over another's file.
 */
#include "postgres.h"

#include "item/file/access.h"
#include "item/file/output_paths.h"
#include "query/template.h"

/* The "path" arguments in a tree of writers. */
static List *
path_templates(Jsonb *writer)
{
	JsonbIterator *iterator = JsonbIteratorInit(&writer->root);
	JsonbIteratorToken token;
	JsonbValue	value;
	List	   *templates = NIL;
	bool		is_path = false;

	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		char	   *text = (token == WJB_KEY || token == WJB_VALUE) && value.type == jbvString ?
			pnstrdup(value.val.string.val, value.val.string.len) : NULL;

		if (is_path && text != NULL)
			templates = lappend(templates, text);
		is_path = token == WJB_KEY && text != NULL && strcmp(text, "path") == 0;
	}
	return templates;
}

void
check_distinct_paths(Jsonb *writer, Bindings *params, List *partitions)
{
	List	   *paths = NIL;

	/* A dml step has none. */
	if (writer == NULL)
		return;
	foreach_ptr(char, template, path_templates(writer))
	{
		foreach_ptr(Jsonb, values, partitions)
		{
			bindings_set_from_object(params, values);
			paths = lappend(paths, template_expand_path(template, params, false));
		}
	}
	list_sort(paths, compare_paths);
	for (int i = 1; i < list_length(paths); i++)
		if (strcmp(list_nth(paths, i - 1), list_nth(paths, i)) == 0)
			ereport(ERROR,
					(errcode(ERRCODE_DUPLICATE_FILE),
					 errmsg("file \"%s\" would be written more than once", (char *) list_nth(paths, i)),
					 errhint("Put a column of the partitioner into the path, as {name}.")));
}
