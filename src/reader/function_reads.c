/*
 * function_reads.c
 *		Foreseeing that a reader's functions will read what the step writes.
 *
 * A function may look at a table for only some rows.  If none of them is in the
 * first chunk, the read shows too late to store the values from before the step.
 * So we search the function's text for a FROM list that has the table.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "query/tree.h"
#include "reader/function_reads.h"

/* What comes before a table in a FROM list: a keyword or a comma, and perhaps a schema. */
#define BEFORE_TABLE "(\\m(from|join|only|table)\\s|\\mfrom\\s[^;()]*,)\\s*(\"?\\w+\"?\\.)?\"?"
#define ALL_COLUMNS	 "(\\mselect\\s*|\\.)\\*"

/* Strings are searched too, since they may be run with EXECUTE. */
static bool
text_matches(Datum text, const char *before, const char *name)
{
	StringInfoData pattern;

	initStringInfo(&pattern);
	appendStringInfoString(&pattern, before);
	for (const char *c = name; *c != '\0'; c++)
		appendStringInfo(&pattern, "%s%c", !IS_HIGHBIT_SET(*c) && ispunct((unsigned char) *c) ? "\\" : "", *c);
	appendStringInfoString(&pattern, "(?!\\w)");
	return DatumGetBool(DirectFunctionCall2Coll(texticregexeq, C_COLLATION_OID, text, CStringGetTextDatum(pattern.data)));
}

static bool
text_names_write(Datum text, const TableUse *write)
{
	bool		names_change = write->inserts || write->deletes || text_matches(text, ALL_COLUMNS, "");

	foreach_ptr(char, column, write->assigned_columns)
		names_change |= text_matches(text, "\\W", column);
	return names_change && text_matches(text, BEFORE_TABLE, get_rel_name(write->table));
}

static bool
functions_name_write(const ReaderQuery *query, const TableUse *write)
{
	foreach_ptr(FuncExpr, call, query_find((Node *) query->analyzed, T_FuncExpr))
	{
		if (call->funcid >= FirstNormalObjectId && func_volatile(call->funcid) != PROVOLATILE_IMMUTABLE &&
			text_names_write(DirectFunctionCall1(pg_get_functiondef, ObjectIdGetDatum(call->funcid)), write))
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
