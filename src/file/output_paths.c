/*
 * output_paths.c
 *		Making sure that no partition writes over another's file.
 */
#include "postgres.h"

#include "file/access.h"
#include "file/output_paths.h"
#include "query/template.h"
#include "writer/kinds.h"

void
check_distinct_paths(Jsonb *writer, Bindings *params, List *partitions)
{
	List	   *paths = NIL;

	foreach_ptr(char, template, writer_paths(writer))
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
