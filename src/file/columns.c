/*
 * columns.c
 *		The columns that a reader takes from a file, and the file's names for them.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "common/keywords.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/scanner.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/varlena.h"

#include "compat.h"
#include "file/columns.h"
#include "query/parse.h"

#define UTF8_NO_BREAK_SPACE "\xC2\xA0"

/* A closer likeness wins, so that "Price" and "Price %" can both be told apart and found. */
typedef enum Likeness
{
	SAME_BYTES,
	SAME_WORDS,					/* but for case, spaces and underscores */
	SAME_LETTERS				/* but for all punctuation too */
} Likeness;

static char *
column_definition(Form_pg_attribute column)
{
	char	   *definition = psprintf("%s %s", quote_identifier(NameStr(column->attname)),
									  format_type_with_typemod(column->atttypid, column->atttypmod));

	if (column->attcollation == get_typcollation(column->atttypid))
		return definition;
	return psprintf("%s COLLATE %s", definition, generate_collation_name(column->attcollation));
}

List *
table_columns(const char *table)
{
	Relation	relation = relation_openrv(parse_table_name(table), AccessShareLock);
	TupleDesc	desc = CreateTupleDescCopyConstr(RelationGetDescr(relation));
	List	   *columns = NIL;

	relation_close(relation, NoLock);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			columns = lappend(columns, TupleDescAttr(desc, i));
	return columns;
}

static void
append_entry(StringInfo list, const char *entry)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", entry);
}

char *
column_definitions(List *columns)
{
	StringInfoData list;

	initStringInfo(&list);
	foreach_ptr(FormData_pg_attribute, column, columns)
		append_entry(&list, column_definition(column));
	return list.data;
}

static char *
define_by_table(const char *entry, const char *table)
{
	const char *name = strVal(linitial(textToQualifiedNameList(cstring_to_text(entry))));

	foreach_ptr(FormData_pg_attribute, column, table_columns(table))
	{
		if (strcmp(NameStr(column->attname), name) == 0)
			return column_definition(column);
	}
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 errmsg("column \"%s\" of table %s does not exist", name, table),
			 errhint("To read a column for the processor, give its type too, as in \"%s text\".", name)));
}

/* "entry" begins at its first token. */
static void
expand_entry(StringInfo list, const char *entry, int tokens, const char *table)
{
	if (pg_strncasecmp(entry, "like", 4) == 0 && (isspace((unsigned char) entry[4]) || entry[4] == '"'))
	{
		foreach_ptr(FormData_pg_attribute, column, table_columns(entry + 4))
		{
			if (!column->attgenerated)
				append_entry(list, column_definition(column));
		}
	}
	else
		append_entry(list, tokens == 1 && table != NULL ? define_by_table(entry, table) : entry);
}

char *
expand_column_list(const char *text, const char *table)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(text, &extra, &ScanKeywords, ScanKeywordTokens);
	StringInfoData list;
	int			start = 0;
	int			tokens = 0;
	int			depth = 0;

	initStringInfo(&list);
	for (int token = -1; token != 0;)
	{
		core_YYSTYPE value;
		YYLTYPE		location;

		token = core_yylex(&value, &location, scanner);
		depth += (token == '(') - (token == ')');
		if (token == 0 || (token == ',' && depth == 0))
		{
			expand_entry(&list, tokens == 0 ? "" : token == 0 ? text + start : pnstrdup(text + start, location - start),
						 tokens, table);
			tokens = 0;
		}
		else if (tokens++ == 0)
			start = location;
	}
	scanner_finish(scanner);
	return list.data;
}

static const char *
reduce_name(const char *name, Likeness likeness)
{
	char	   *reduced;
	char	   *out;

	if (likeness == SAME_BYTES)
		return name;
	reduced = pg_is_ascii(name) ? asc_tolower(name, strlen(name)) :
		str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
	out = reduced;
	for (const char *p = reduced; *p != '\0'; p++)
	{
		if (GetDatabaseEncoding() == PG_UTF8 && strncmp(p, UTF8_NO_BREAK_SPACE, 2) == 0)
			p++;
		else if (IS_HIGHBIT_SET(*p) || isalnum((unsigned char) *p) ||
				 (likeness == SAME_WORDS && *p != '_' && !isspace((unsigned char) *p)))
			*out++ = *p;
	}
	*out = '\0';
	return reduced;
}

/*
 * The server cuts a column's name to 63 bytes, or to the last whole character,
 * so a longer name in the file need only begin with it.
 */
static bool
was_cut_from(const char *column, const char *wanted, const char *name)
{
	size_t		length = strlen(wanted);

	return strncmp(name, wanted, length) == 0 && name[length] != '\0' &&
		strlen(column) + pg_encoding_mblen(GetDatabaseEncoding(), name + length) >= NAMEDATALEN;
}

/* Names that have been given to a column are NULL. */
static int
find_name(const char *column, Likeness likeness, const char **names, int count)
{
	const char *wanted = reduce_name(column, likeness);
	int			found = NAME_MISSING;

	for (int i = 0; i < count && wanted[0] != '\0'; i++)
	{
		if (names[i] == NULL || names[i][0] != wanted[0])
			continue;
		if (strcmp(names[i], wanted) == 0 || (likeness != SAME_BYTES && was_cut_from(column, wanted, names[i])))
			found = found == NAME_MISSING ? i : NAME_AMBIGUOUS;
	}
	if (found >= 0)
		names[found] = NULL;
	return found;
}

int
match_column_names(TupleDesc desc, char **names, int count, int *sources)
{
	const char **unused = memcpy(palloc(count * sizeof(char *)), names, count * sizeof(char *));
	int			matched = 0;

	for (int i = 0; i < desc->natts; i++)
		sources[i] = NAME_MISSING;
	for (Likeness likeness = SAME_BYTES; likeness <= SAME_LETTERS && matched < Min(desc->natts, count); likeness++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count; i++)
			if (unused[i] != NULL)
				unused[i] = reduce_name(unused[i], likeness);
		for (int i = 0; i < desc->natts; i++)
		{
			if (sources[i] != NAME_MISSING)
				continue;
			sources[i] = find_name(NameStr(TupleDescAttr(desc, i)->attname), likeness, unused, count);
			matched += sources[i] != NAME_MISSING;
		}
	}
	return matched;
}

bool
name_is_taken(TupleDesc desc, const int *sources, int index)
{
	for (int i = 0; i < desc->natts; i++)
		if (sources[i] == index)
			return true;
	return false;
}
