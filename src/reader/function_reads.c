/*
 * function_reads.c
 *		Foreseeing that a reader's functions will read what the step writes.
 *
 * A function may look at a table for only some rows.  If none of them is in the
 * first chunk, the read shows too late to store the values from before the step.
 * So we search the function's text for the table.  A false match costs only the
 * storing.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "query/tree.h"
#include "reader/function_reads.h"

static bool
is_name_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/* Strings count too, since they may be run with EXECUTE. */
static bool
text_has_name(const char *text, const char *name)
{
	size_t		length = strlen(name);

	for (const char *c = text; *c != '\0'; c++)
	{
		if ((c == text || !is_name_character(c[-1])) && pg_strncasecmp(c, name, length) == 0 && !is_name_character(c[length]))
			return true;
	}
	return false;
}

static bool
text_names_write(const char *text, const TableUse *write)
{
	bool		names_change = write->inserts || write->deletes || strchr(text, '*') != NULL;

	foreach_ptr(char, column, write->assigned_columns)
		names_change |= text_has_name(text, column);
	return names_change && text_has_name(text, get_rel_name(write->table));
}

static bool
functions_name_write(const ReaderQuery *query, const TableUse *write)
{
	foreach_ptr(FuncExpr, call, query_find((Node *) query->analyzed, T_FuncExpr))
	{
		if (call->funcid >= FirstNormalObjectId && func_volatile(call->funcid) != PROVOLATILE_IMMUTABLE &&
			text_names_write(TextDatumGetCString(DirectFunctionCall1(pg_get_functiondef, ObjectIdGetDatum(call->funcid))), write))
			return true;
	}
	return false;
}

void
declare_foreseen_reads(const ReaderQuery *query, Footprint *footprint)
{
	foreach_ptr(TableUse, write, list_copy(footprint->uses))
	{
		if (write->is_target && write->user == USED_BY_STATEMENT && functions_name_write(query, write))
			footprint_declare_read(footprint, write->table, USED_BY_READERS_FUNCTION);
	}
}

bool
has_unforeseen_read(const ReaderQuery *query, const Footprint *footprint)
{
	foreach_ptr(TableUse, read, footprint->uses)
	{
		if (read->user != USED_BY_READERS_FUNCTION || read->is_target)
			continue;
		foreach_ptr(TableUse, write, footprint_writes_to(footprint, read->table))
		{
			if (write->query != NULL && read_sees_change(read, write) && !functions_name_write(query, write))
				return true;
		}
	}
	return false;
}
