/*
 * optimism.c
 *		Which steps may write their source without locking it first.
 *
 * Locking the rows costs a fifth of an update.  Repeatable read costs nothing
 * until another session changes one that the step writes.  A change to any other
 * then counts as coming after the chunk, which is sound if the step runs no code,
 * deletes no row and reads no table but its source.  An update reads its target,
 * and would miss the rows added during a wait.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "effects/optimism.h"
#include "query/analysis.h"

/* "table" is the query's target or lies below it. */
static bool
may_set_column(const Query *query, Relation table, AttrNumber number)
{
	RangeTblEntry *target = rt_fetch(query->resultRelation, query->rtable);
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);

	return query->commandType == CMD_INSERT || column->attgenerated ||
		bms_is_member(get_attnum(target->relid, NameStr(column->attname)) - FirstLowInvalidHeapAttributeNumber,
					  query_updated_columns(query, target));
}

/* The check reads the referenced table, and would not find a row that is newer than the chunk. */
static bool
may_check_foreign_key(const Query *query, Relation table)
{
	List	   *keys = copyObject(RelationGetFKeyList(table));

	foreach_ptr(ForeignKeyCacheInfo, key, keys)
	{
		for (int i = 0; i < key->nkeys; i++)
			if (may_set_column(query, table, key->conkey[i]))
				return true;
	}
	return false;
}

static bool
is_plain_target(const Query *query, Oid target)
{
	List	   *family = find_all_inheritors(target, AccessShareLock, NULL);
	bool		is_plain = true;

	for (int i = 0; is_plain && i < list_length(family); i++)
	{
		Relation	table = relation_open(list_nth_oid(family, i), NoLock);

		is_plain = table->rd_rel->relkind != RELKIND_FOREIGN_TABLE && !has_user_triggers(table) &&
			!may_check_foreign_key(query, table);
		relation_close(table, NoLock);
	}
	return is_plain;
}

bool
can_be_optimistic(const Pipeline *pipeline, const StepDefinition *step)
{
	const WriteSet *writes = &pipeline->writes;
	List	   *source;

	if (!pipeline->reader->can_forgo_locks || step->isolation != ISOLATION_UNSET ||
		step->listeners[EVENT_BEFORE_CHUNK] != NIL || step->listeners[EVENT_AFTER_CHUNK] != NIL ||
		step->listeners[EVENT_ON_SKIP] != NIL || pipeline->completion != NULL ||
		writes->is_opaque || writes->cannot_redo || writes->lookups != NIL || may_read_unnamed_tables(writes->queries) ||
		(pipeline->processor != NULL && may_read_unnamed_tables(statement_queries(pipeline->processor->statement))))
		return false;
	source = tables_read(linitial(statement_queries(linitial(pipeline->reader->statements))));
	foreach_ptr(Query, query, writes->queries)
	{
		List	   *tables = tables_read(query);
		bool		updates_source = query->commandType == CMD_UPDATE && equal(tables, source);

		if ((!updates_source && query->commandType != CMD_INSERT) ||
			list_length(tables) != 1 || !is_plain_target(query, linitial_oid(tables)))
			return false;
	}
	return true;
}
