/*
 * rereads.c
 *		What a statement that runs in parts would read of its own earlier writes.
 *
 * One statement never sees its own changes, but a chunk sees those of the chunks
 * before it.  Most such reads show in the statement.  What functions and
 * triggers do shows in the footprint, before the chunk that ran them commits.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "dml/rereads.h"
#include "query/analysis.h"

static int
count_overlapping(List *uses, const TableUse *use)
{
	int			count = 0;

	foreach_ptr(TableUse, other, uses)
		count += uses_overlap(use, other);
	return count;
}

const char *
reread_obstacle(const DmlStatement *statement)
{
	foreach_ptr(TableUse, use, statement->uses)
	{
		if (use->is_target && count_overlapping(statement->uses, use) > 1)
			return psprintf("that reads its target \"%s\" a second time", get_rel_name(use->table));
	}
	return NULL;
}

List *
find_lookups(const DmlStatement *statement, const Source *source)
{
	Query	   *query = source_query(source);
	List	   *own = ranks_rows(query) ? NIL : table_uses_of((Node *) query, USED_BY_STATEMENT);
	List	   *lookups = NIL;

	foreach_ptr(TableUse, use, statement->uses)
	{
		if (!use->is_target && (count_overlapping(own, use) == 0 || count_overlapping(statement->uses, use) > 1))
			lookups = lappend(lookups, use);
	}
	return lookups;
}

/*
 * Stable functions, inlined or not, read with the statement's own snapshot.
 * Volatile ones and triggers see its changes even if it is not split.
 */
static bool
is_stable_functions_read(const DmlStatement *statement, const TableUse *use)
{
	return use->query == NULL && !use->is_target && !use->has_later_snapshot &&
		(use->user == USED_BY_FUNCTION ||
		 (use->user == USED_BY_STATEMENT && count_overlapping(statement->uses, use) == 0));
}

/* The trigger of a view writes the row in hand. */
static List *
reads_that_must_stay(const DmlStatement *statement, const Source *source)
{
	List	   *reads = NIL;

	if (source_is_target(source))
		return find_lookups(statement, source);
	foreach_ptr(TableUse, use, statement->uses)
	{
		if (!use->is_target)
			reads = lappend(reads, use);
	}
	return reads;
}

const char *
hidden_obstacle(const DmlStatement *statement, const Source *source, const Footprint *footprint)
{
	foreach_ptr(TableUse, use, footprint->uses)
	{
		if (is_stable_functions_read(statement, use) && footprint_changes_read(footprint, use))
			return psprintf("that calls a function that reads what it writes to \"%s\"", get_rel_name(use->table));
		if (use->user != USED_BY_FUNCTION || !use->is_target)
			continue;
		foreach_ptr(TableUse, read, reads_that_must_stay(statement, source))
		{
			if (read_sees_change(read, use))
				return psprintf("that reads what its triggers or functions write to \"%s\"", get_rel_name(read->table));
		}
	}
	return NULL;
}

void
check_hidden_updates(const DmlStatement *statement, const Footprint *footprint)
{
	foreach_ptr(TableUse, update, footprint->uses)
	{
		foreach_ptr(TableUse, target, update->user == USED_BY_FUNCTION ? statement->uses : NIL)
		{
			if (use_overwrites(target) && uses_overlap(target, update) &&
				(columns_overlap(target->read_columns, update->assigned_columns) ||
				 columns_overlap(target->assigned_columns, update->assigned_columns)))
				refuse_statement(psprintf("whose triggers or functions update columns of \"%s\" that it uses",
										  get_rel_name(target->table)),
								 "Later chunks would see those updates.  Let a BEFORE trigger assign to NEW "
								 "instead, or use a chunk step, which takes each row as it finds it.");
		}
	}
}
