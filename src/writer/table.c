/*
 * table.c
 *		Inserts items into a table, by column name.
 *
 * This only builds the INSERT.  Whether it runs in bulk is decided from its
 * plan, as for any other statement: see exec/bulk_insert.c.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/json.h"
#include "base/values.h"
#include "query/tree.h"
#include "writer/kinds.h"

/* If a key comes twice within DENSE_REPEAT_ITEMS, it is cheaper to write the next ONE_BY_ONE_ITEMS singly. */
#define DENSE_REPEAT_ITEMS	8
#define ONE_BY_ONE_ITEMS	256

typedef struct TableWrite
{
	Statement  *insert;
	ItemList	items;
	uint64		affected;
} TableWrite;

static void
check_columns_exist(Relation table, TupleDesc items)
{
	if (items->natts == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("items have no columns to write")));
	for (int i = 0; i < items->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(items, i)->attname);

		if (column_index(RelationGetDescr(table), name) < 0)
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_COLUMN),
					 errmsg("column \"%s\" of relation \"%s\" does not exist",
							name, RelationGetRelationName(table)),
					 errdetail("The items have columns %s; the table has %s.",
							   column_names(items), column_names(RelationGetDescr(table))),
					 errhint("Rename the column with AS, or leave it out.")));
	}
}

/* As in COPY, a generated column is computed anew, whatever the item has for it. */
static char *
stored_column_names(Relation table, TupleDesc items)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < items->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(items, i)->attname);

		if (!TupleDescAttr(RelationGetDescr(table), column_index(RelationGetDescr(table), name))->attgenerated)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", quote_identifier(name));
	}
	if (names.len == 0)
		ereport(ERROR,
				(errcode(ERRCODE_GENERATED_ALWAYS),
				 errmsg("items have only generated columns of \"%s\"", RelationGetRelationName(table))));
	return names.data;
}

/* The clause that overwrites the row with the same primary key. */
static char *
upsert_clause(Relation table, TupleDesc items)
{
	Bitmapset  *key = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	StringInfoData key_names;
	StringInfoData assignments;

	if (key == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				 errmsg("cannot update on conflict, since \"%s\" has no primary key",
						RelationGetRelationName(table)),
				 errhint("Give the whole clause, as in on_conflict => "
						 "'(code) DO UPDATE SET name = excluded.name'.")));
	initStringInfo(&key_names);
	initStringInfo(&assignments);
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		const char *name = NameStr(column->attname);

		if (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, key))
			appendStringInfo(&key_names, "%s%s", key_names.len > 0 ? ", " : "", quote_identifier(name));
		else if (column_index(items, name) >= 0 && !column->attgenerated &&
				 column->attidentity != ATTRIBUTE_IDENTITY_ALWAYS)
			appendStringInfo(&assignments, "%s%s = excluded.%s", assignments.len > 0 ? ", " : "",
							 quote_identifier(name), quote_identifier(name));
	}
	if (assignments.len == 0)
		return psprintf("(%s) DO NOTHING", key_names.data);
	return psprintf("(%s) DO UPDATE SET %s", key_names.data, assignments.data);
}

static char *
conflict_clause(const char *option, Relation table, TupleDesc items)
{
	static const char keywords[] = "ON CONFLICT";

	while (scanner_isspace(*option))
		option++;
	if (pg_strncasecmp(option, keywords, strlen(keywords)) == 0)
		return pstrdup(option + strlen(keywords));
	if (pg_strcasecmp(option, "nothing") == 0 || pg_strcasecmp(option, "ignore") == 0)
		return "DO NOTHING";
	if (pg_strcasecmp(option, "update") == 0 || pg_strcasecmp(option, "do update") == 0)
		return upsert_clause(table, items);
	if (strpbrk(option, " \t\r\n(") == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized on_conflict \"%s\"", option),
				 errhint("Use \"nothing\", \"update\" or a whole ON CONFLICT clause.  "
						 "Without on_conflict, a conflict is an error, which a skip_limit covers.")));
	return pstrdup(option);
}

/* Built as text, so that an error can point into it. */
static Statement *
build_insert(Relation table, const char *on_conflict, const ItemEnvironment *environment,
			 TupleDesc items)
{
	const char *columns = stored_column_names(table, items);
	const char *source = strcmp(columns, column_names(items)) == 0 ? "TABLE" : psprintf("SELECT %s FROM", columns);
	const char *text = psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE %s " ITEMS_RELATION "%s%s",
								qualified_relation_name(RelationGetRelid(table)), columns, source, on_conflict ? " ON CONFLICT " : "",
								on_conflict ? conflict_clause(on_conflict, table, items) : "");
	RawStmt    *tree = parse_statement(text, "on_conflict");

	provide_items_relation(tree->stmt, items);
	return statement_create((Node *) tree, text, environment->params, 0);
}

static Writer *
table_writer_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items)
{
	Writer	   *writer = palloc0(sizeof(Writer));
	Relation	table = relation_openrv(parse_table_name(json_required_text(definition, "target")),
										RowExclusiveLock);

	check_columns_exist(table, items);
	writer->methods = &table_writer_methods;
	writer->statements = list_make1(build_insert(table, json_text(definition, "on_conflict"),
												 environment, items));
	writer->rejects_cleanly = true;
	relation_close(table, NoLock);

	/* Only the planner looks for the index that ON CONFLICT needs. */
	if (environment->checking && json_member(definition, "on_conflict") != NULL)
		statement_plan(linitial(writer->statements));
	return writer;
}

static bool
updates_on_conflict(const Statement *insert)
{
	OnConflictClause *clause = castNode(InsertStmt, insert->raw->stmt)->onConflictClause;

	return clause != NULL && clause->action == ONCONFLICT_UPDATE;
}

/* Writes the first "count" of the items that remain. */
static void
write_first(TableWrite *write, int count)
{
	ItemList	first = write->items;

	first.count = count;
	write->affected += statement_run_on(write->insert, &first, NULL, NULL);
	write->items.items += count;
	write->items.count -= count;
}

static void
write_rest(void *arg)
{
	TableWrite *write = arg;

	write_first(write, write->items.count);
}

/* How many items come before the one that an error was raised for; 0 if that is not known. */
static int
count_before_suspect(const ItemList *items)
{
	for (int i = 0; i < items->count; i++)
		if (items->items[i].ordinal == items->item_errors->suspect)
			return i;
	return 0;
}

/*
 * One INSERT cannot update a row twice, so a new one begins where a key comes
 * again, and the last item wins.  The server's error shows that place, since
 * only the server knows the key that casts, defaults and triggers make.
 */
static void
write_with_repeated_keys(TableWrite *write)
{
	while (write->items.count > 1)
	{
		ErrorData  *error = try_in_subtransaction(write_rest, write);
		int			distinct;

		if (error == NULL)
			return;
		if (error->sqlerrcode != ERRCODE_CARDINALITY_VIOLATION)
			ReThrowError(error);
		if ((distinct = count_before_suspect(&write->items)) > 0)
			write_first(write, distinct);
		for (int i = 0; distinct < DENSE_REPEAT_ITEMS && i < ONE_BY_ONE_ITEMS && write->items.count > 1; i++)
			write_first(write, 1);
	}
	write_rest(write);
}

static uint64
table_writer_write(Writer *writer, ItemList *items)
{
	TableWrite	write = {linitial(writer->statements), *items};

	if (updates_on_conflict(write.insert))
		write_with_repeated_keys(&write);
	else
		write_rest(&write);
	return write.affected;
}

const WriterMethods table_writer_methods = {
	.kind = "table_writer",
	.open = table_writer_open,
	.write = table_writer_write,
};
