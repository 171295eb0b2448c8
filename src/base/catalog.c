/*
 * catalog.c
 *		Small questions about tables and types.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"

char *
qualified_relation_name(Oid relation)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), get_rel_name(relation));
}

/* get_partition_ancestors() follows only the first parent of a table that has several. */
List *
table_ancestors(Oid table)
{
	Relation	catalog = table_open(InheritsRelationId, AccessShareLock);
	List	   *tables = list_make1_oid(table);

	for (int i = 0; i < list_length(tables); i++)
	{
		ScanKeyData key;
		SysScanDesc scan;

		ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(list_nth_oid(tables, i)));
		scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
		for (HeapTuple row; HeapTupleIsValid(row = systable_getnext(scan));)
		{
			Form_pg_inherits link = (Form_pg_inherits) GETSTRUCT(row);

			if (!link->inhdetachpending)
				tables = list_append_unique_oid(tables, link->inhparent);
		}
		systable_endscan(scan);
	}
	table_close(catalog, AccessShareLock);
	return list_delete_first(tables);
}
