/*
 * hints.c
 *		Hints for our own names, used where they do not exist.
 *
 * The parser raises these errors, often inside the user's functions, and only
 * its message tells which name it missed.  A translation may get no hint.
 */
#include "postgres.h"

#include "base/hints.h"

#define ITEMS_HINT \
	"A writer's own SQL reads the chunk as the table items, in FROM or USING, and a function or DO block " \
	"that it calls as stride.items(NULL::row_type).  A processor reads one item, as item.column."

static const struct
{
	int			sqlerrcode;
	const char *name;
	const char *hint;
}			usage_hints[] = {
	{ERRCODE_UNDEFINED_TABLE, "\"items\"", ITEMS_HINT},
	{ERRCODE_UNDEFINED_TABLE, "\"stride.items\"", ITEMS_HINT},
	{ERRCODE_UNDEFINED_TABLE, "\"item\"", ITEMS_HINT},
	{ERRCODE_UNDEFINED_TABLE, "\"params\"", "In a function, a DO block or DDL, use stride.param('name')."},
	{ERRCODE_UNDEFINED_PARAMETER, " $", "Write params.name, or in a function reader reader.checkpoint and reader.size."},
};

void
add_usage_hint(ErrorData *error)
{
	for (int i = 0; i < (int) lengthof(usage_hints) && error->hint == NULL; i++)
		if (error->sqlerrcode == usage_hints[i].sqlerrcode && strstr(error->message, usage_hints[i].name) != NULL)
			error->hint = pstrdup(usage_hints[i].hint);
}
