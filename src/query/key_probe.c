/*
 * key_probe.c
 *		Finding a key violation before the row is stored.
 *
 * A violation found only by the index costs a subtransaction, and leaves dead
 * all the rows stored with the bad one.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "utils/rel.h"

#include "base/errors.h"
#include "query/key_probe.h"

static ErrorData *
describe_duplicate(Relation index, IndexInfo *info, TupleTableSlot *row, EState *estate,
				   MemoryContext context)
{
	Datum		values[INDEX_MAX_KEYS];
	bool		isnull[INDEX_MAX_KEYS];
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	char	   *key;
	ErrorData  *error;

	FormIndexDatum(info, row, estate, values, isnull);
	key = BuildIndexValueDescription(index, values, isnull);
	MemoryContextSwitchTo(context);
	error = error_create(ERRCODE_UNIQUE_VIOLATION,
						 psprintf("duplicate key value violates unique constraint \"%s\"",
								  RelationGetRelationName(index)),
						 key ? psprintf("Key %s already exists.", key) : NULL, NULL);
	MemoryContextSwitchTo(caller);
	return error;
}

ErrorData *
probe_unique_keys(ResultRelInfo *table, TupleTableSlot *row, EState *estate, MemoryContext context)
{
	for (int i = 0; i < table->ri_NumIndices; i++)
	{
		Relation	index = table->ri_IndexRelationDescs[i];
		IndexInfo  *info = table->ri_IndexRelationInfo[i];
		ItemPointerData conflict;
		ItemPointerData self;
		List	   *only_this;
		bool		is_free;

		if (!info->ii_Unique || !info->ii_ReadyForInserts || !index->rd_index->indimmediate ||
			index->rd_rel->relam != BTREE_AM_OID)
			continue;
		if (info->ii_UniqueOps == NULL)
			BuildSpeculativeIndexInfo(index, info);

		ItemPointerSetInvalid(&self);
		only_this = list_make1_oid(RelationGetRelid(index));
		is_free = ExecCheckIndexConstraints(table, row, estate, &conflict, &self, only_this);
		list_free(only_this);
		if (!is_free)
			return describe_duplicate(index, info, row, estate, context);
	}
	return NULL;
}
