/*
 * compat.h
 *		The newest PostgreSQL's API, on every supported major version.
 */
#ifndef STRIDE_COMPAT_H
#define STRIDE_COMPAT_H

#include "access/tableam.h"
#include "executor/executor.h"
#include "nodes/tidbitmap.h"
#include "storage/lock.h"
#include "tcop/pquery.h"
#include "utils/acl.h"
#include "utils/guc_tables.h"

#if PG_VERSION_NUM < 150000
#error "pg_stride needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM < 160000
/* The library is built with hidden symbols, and this one must not be. */
#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(name) \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void); \
	const Pg_finfo_record *pg_finfo_##name(void) \
	{ \
		static const Pg_finfo_record version_1 = {1}; \
		return &version_1; \
	} \
	extern int no_such_variable

#define ExecInsertIndexTuples(rel, slot, estate, update, nodup, conflict, arbiters, summarizing) \
	ExecInsertIndexTuples(rel, slot, estate, update, nodup, conflict, arbiters)
#define ExecGetRootToChildMap(rel, estate) ((rel)->ri_RootToPartitionMap)
#define get_guc_variables(count) (*(count) = GetNumConfigOptions(), get_guc_variables())
#define database_aclcheck(database, role, mode) pg_database_aclcheck(database, role, mode)
#define check_can_set_role(member, role) check_is_member_of_role(member, role)
#define RelFileLocator RelFileNode
#define relation_file(rel) ((rel)->rd_node)
#define logged_file(block) ((block)->rnode)
#define file_number(file) ((file).relNode)
#define INDEX_ATTR_BITMAP_HOT_BLOCKING INDEX_ATTR_BITMAP_ALL
#define query_updated_columns(query, rte) ((rte)->updatedCols)
#define RTEPermissionInfo RangeTblEntry
#define getRTEPermissionInfo(permissions, rte) (rte)
#define rte_has_permissions(rte) ((rte)->requiredPerms != 0)
#define update_heap_tuple(rel, place, tuple) simple_heap_update(rel, place, tuple)
#define jumble_query(query, text) JumbleQuery(query, text)
#else
#include "catalog/pg_database.h"
#include "parser/parse_relation.h"
#include "varatt.h"

#define database_aclcheck(database, role, mode) \
	object_aclcheck(DatabaseRelationId, database, role, mode)
#define relation_file(rel) ((rel)->rd_locator)
#define logged_file(block) ((block)->rlocator)
#define file_number(file) ((file).relNumber)
#define query_updated_columns(query, rte) \
	(getRTEPermissionInfo((query)->rteperminfos, rte)->updatedCols)
#define rte_has_permissions(rte) ((rte)->perminfoindex != 0)
#define update_heap_tuple(rel, place, tuple) simple_heap_update(rel, place, tuple, &(TU_UpdateIndexes) {TU_All})
#define jumble_query(query, text) JumbleQuery(query)
#endif

#define RelationGetRelFileNumber(rel) file_number(relation_file(rel))

#if PG_VERSION_NUM < 170000
/* A worker cannot connect as a role without LOGIN. */
#define BGWORKER_BYPASS_ROLELOGINCHECK 0
#define WORKERS_NEED_LOGIN true
#define LockHeldByMe(tag, mode, orstronger) LockHeldByMe(tag, mode)
#define SearchPathMatchesCurrentEnvironment(path) OverrideSearchPathMatchesCurrent(path)
#define foreach_ptr(type, var, list) \
	for (type *var = NULL, *var##__once = (type *) 1; var##__once; var##__once = NULL) \
		for (ForEachState var##__state = {(list), 0}; \
			 var##__state.l != NIL && var##__state.i < var##__state.l->length && \
			 (var = (type *) lfirst(&var##__state.l->elements[var##__state.i]), true); \
			 var##__state.i++)
#define merge_join_condition(query) ((query)->jointree->quals)
#define merge_action_is_by_source(action) ((void) (action), false)
#else
#define WORKERS_NEED_LOGIN false
#define merge_join_condition(query) ((query)->mergeJoinCondition)
#define merge_action_is_by_source(action) ((action)->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE)
#endif

#if PG_VERSION_NUM < 180000
#define pg_noreturn __attribute__((noreturn))
#define TupleDescCompactAttr(desc, i) TupleDescAttr(desc, i)
#define PortalRun(portal, count, toplevel, dest, altdest, completion) \
	PortalRun(portal, count, toplevel, true, dest, altdest, completion)
#define index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys) \
	index_beginscan(heap, index, snapshot, nkeys, norderbys)
#define attribute_has_no_nulls(desc, i) (TupleDescAttr(desc, i)->attnotnull)
#define rte_group_expressions(rte) NIL
#define returning_list(statement) ((statement)->returningList)
#define set_returning_list(statement, list) ((statement)->returningList = (list))
#define vacuum_may_truncate(rel) ((rel)->rd_options == NULL || ((StdRdOptions *) (rel)->rd_options)->vacuum_truncate)
#else
#include "commands/explain_state.h"

/* A NOT NULL constraint may be NOT VALID. */
#define attribute_has_no_nulls(desc, i) (TupleDescCompactAttr(desc, i)->attnullability == ATTNULLABLE_VALID)
#define rte_group_expressions(rte) ((rte)->groupexprs)
#define returning_list(statement) \
	((statement)->returningClause ? (statement)->returningClause->exprs : NIL)
#define set_returning_list(statement, list) \
	do { \
		if ((statement)->returningClause == NULL) \
			(statement)->returningClause = makeNode(ReturningClause); \
		(statement)->returningClause->exprs = (list); \
	} while (0)
#define vacuum_may_truncate(rel) \
	((rel)->rd_options != NULL && ((StdRdOptions *) (rel)->rd_options)->vacuum_truncate_set ? \
	 ((StdRdOptions *) (rel)->rd_options)->vacuum_truncate : vacuum_truncate)
#endif

#endif							/* STRIDE_COMPAT_H */
