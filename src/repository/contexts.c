/*
 * contexts.c
 *		The stored contexts of jobs, steps and partitions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "pg_stride.h"
#include "repository/busy_row.h"
#include "repository/contexts.h"

static BusyRow
open_row(ContextRef context, bool for_update)
{
	static const BusyTable tables[] = {
		[CONTEXT_JOB] = BUSY_INSTANCE, [CONTEXT_STEP] = BUSY_STEP, [CONTEXT_PARTITION] = BUSY_PARTITION
	};

	return busy_row_open(tables[context.scope], context.id, context.partition, for_update);
}

static int
context_column(const BusyRow *row)
{
	return get_attnum(RelationGetRelid(row->table), "context");
}

/* Not null: a partition without a context of its own is never asked for one. */
static Datum
stored_context(const BusyRow *row)
{
	bool		isnull;

	return heap_getattr(row->tuple, context_column(row), RelationGetDescr(row->table), &isnull);
}

Jsonb *
context_get(ContextRef context, const char *key)
{
	BusyRow		row = open_row(context, false);
	JsonbValue *value = getKeyJsonValueFromContainer(&DatumGetJsonbP(stored_context(&row))->root,
													 key, (int) strlen(key), NULL);

	busy_row_close(&row);
	return value != NULL ? JsonbValueToJsonb(value) : NULL;
}

void
context_set(ContextRef context, const char *key, Jsonb *value)
{
	BusyRow		row = open_row(context, true);
	int			column = context_column(&row);
	Datum		name = CStringGetTextDatum(key);
	Datum		changed;

	if (value == NULL)
		changed = DirectFunctionCall2(jsonb_delete, stored_context(&row), name);
	else
		changed = DirectFunctionCall4(jsonb_set, stored_context(&row),
									  PointerGetDatum(construct_array(&name, 1, TEXTOID, -1, false, TYPALIGN_INT)),
									  JsonbPGetDatum(value), BoolGetDatum(true));
	if (VARSIZE(DatumGetJsonbP(changed)) > MAX_CONTEXT_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("context can have at most %d kB", MAX_CONTEXT_BYTES / 1024),
				 errhint("Keep larger state in a table of your own.")));
	if (datum_image_eq(changed, stored_context(&row), false, -1))
		busy_row_close(&row);
	else
		busy_row_update(&row, 1, &column, &changed);
	CommandCounterIncrement();
}
