/*
 * parse.c
 *		From the text of a job's options to raw parse trees.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "parser/scanner.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "base/errors.h"
#include "query/parse.h"

static List *
parse_as(const char *text, RawParseMode mode)
{
	ErrorContextCallback scope;
	List	   *statements;

	sql_scope_begin(&scope, text);
	statements = raw_parser(text, mode);
	error_scope_end(&scope);
	return statements;
}

/* SELECT INTO is CREATE TABLE AS.  Analysis says so too, but until then it would pass for a query. */
static Node *
rewrite_select_into(Node *statement)
{
	SelectStmt *first = (SelectStmt *) statement;
	CreateTableAsStmt *create;

	while (IsA(first, SelectStmt) && first->op != SETOP_NONE)
		first = first->larg;
	if (!IsA(first, SelectStmt) || first->intoClause == NULL)
		return statement;
	create = makeNode(CreateTableAsStmt);
	create->query = statement;
	create->into = first->intoClause;
	create->objtype = OBJECT_TABLE;
	create->is_select_into = true;
	first->intoClause = NULL;
	return (Node *) create;
}

List *
parse_statements(const char *text)
{
	List	   *statements = parse_as(text, RAW_PARSE_DEFAULT);

	foreach_ptr(RawStmt, statement, statements)
		statement->stmt = rewrite_select_into(statement->stmt);
	return statements;
}

RawStmt *
parse_statement(const char *text, const char *what)
{
	List	   *statements = parse_statements(text);

	if (list_length(statements) != 1)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("%s must be one statement, not %d", what, list_length(statements))));
	return linitial(statements);
}

SelectStmt *
parse_query(const char *text, const char *what)
{
	Node	   *statement = parse_statement(text, what)->stmt;

	if (!IsA(statement, SelectStmt))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("%s must be a query", what),
				 errhint("Use SELECT, VALUES or TABLE, without INTO.")));
	return (SelectStmt *) statement;
}

static bool
forget_locations(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, A_Const))
		((A_Const *) node)->location = -1;
	else if (IsA(node, ColumnRef))
		((ColumnRef *) node)->location = -1;
	else if (IsA(node, A_Expr))
		((A_Expr *) node)->location = -1;
	else if (IsA(node, FuncCall))
		((FuncCall *) node)->location = -1;
	else if (IsA(node, TypeCast))
		((TypeCast *) node)->location = -1;
	else if (IsA(node, TypeName))
		((TypeName *) node)->location = -1;
	return raw_expression_tree_walker(node, forget_locations, context);
}

void
tree_forget_locations(Node *expression)
{
	forget_locations(expression, NULL);
}

/* "(a, b)" orders as "a, b" does, but no index serves it and its text cannot be read back. */
static List *
append_sort_columns(List *sort_list, const SortBy *sort, Node *expression)
{
	SortBy	   *column;

	if (IsA(expression, RowExpr) && ((RowExpr *) expression)->args != NIL)
	{
		foreach_ptr(Node, field, ((RowExpr *) expression)->args)
			sort_list = append_sort_columns(sort_list, sort, field);
		return sort_list;
	}
	column = (SortBy *) copyObject(sort);
	column->node = expression;
	return lappend(sort_list, column);
}

/* Returns the SortBy nodes of an ORDER BY list. */
List *
parse_sort_list(const char *text, const char *what)
{
	SelectStmt *query = parse_query(psprintf("SELECT ORDER BY %s", text), what);
	List	   *sort_list = NIL;

	if (query->limitCount || query->limitOffset || query->lockingClause)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("%s must be an ORDER BY list and nothing more", what)));
	tree_forget_locations((Node *) query->sortClause);
	foreach_ptr(SortBy, sort, query->sortClause)
		sort_list = append_sort_columns(sort_list, sort, sort->node);
	return sort_list;
}

RangeVar *
parse_table_name(const char *text)
{
	return makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(text)));
}

/* Reads "name type, ..." into a blessed descriptor. */
TupleDesc
parse_column_definitions(const char *text)
{
	const char *source = psprintf("SELECT FROM f() AS t(%s\n)", text);
	SelectStmt *query = parse_query(source, "column list");
	RangeFunction *function = list_length(query->fromClause) == 1 ? linitial(query->fromClause) : NULL;
	ErrorContextCallback scope;
	TupleDesc	desc;
	AttrNumber	number = 0;

	/* The text may close the parenthesis, and go on with other clauses. */
	if (function == NULL || !IsA(function, RangeFunction) || function->coldeflist == NIL ||
		!equal(query, &(SelectStmt) {.type = T_SelectStmt, .fromClause = query->fromClause}))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("column list must give a name and a type for each column"),
				 errhint("Write it like \"id bigint, name text\".")));
	if (list_length(function->coldeflist) > MaxHeapAttributeNumber)
		ereport(ERROR,
				(errcode(ERRCODE_TOO_MANY_COLUMNS),
				 errmsg("column list can have at most %d entries", MaxHeapAttributeNumber)));

	sql_scope_begin(&scope, source);
	desc = CreateTemplateTupleDesc(list_length(function->coldeflist));
	foreach_ptr(ColumnDef, column, function->coldeflist)
	{
		Oid			type;
		int32		typmod;

		typenameTypeIdAndMod(NULL, column->typeName, &type, &typmod);
		TupleDescInitEntry(desc, ++number, column->colname, type, typmod, 0);
		TupleDescInitEntryCollation(desc, number, GetColumnDefCollation(NULL, column, type));
	}
	error_scope_end(&scope);
	return BlessTupleDesc(desc);
}

static int
first_token(const char *text)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(text, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	YYLTYPE		location;
	int			token = core_yylex(&value, &location, scanner);

	scanner_finish(scanner);
	return token;
}

static bool
starts_with_any(const char *text, const char *const *keywords, int count)
{
	int			token = first_token(text);

	for (int i = 0; i < count; i++)
		if (token == ScanKeywordTokens[ScanKeywordLookup(keywords[i], &ScanKeywords)])
			return true;
	return false;
}

bool
is_utility_text(const char *text)
{
	static const char *const keywords[] = {"do", "call"};

	return starts_with_any(text, keywords, lengthof(keywords));
}

/* Accepts "SELECT count(*) > 0 FROM t", and also "a > b" for "SELECT a > b". */
SelectStmt *
parse_query_or_expression(const char *text, const char *what)
{
	static const char *const keywords[] = {"select", "with", "values", "table"};

	if (starts_with_any(text, keywords, lengthof(keywords)))
		return parse_query(text, what);
	return castNode(SelectStmt, linitial_node(RawStmt, parse_as(text, RAW_PARSE_PLPGSQL_EXPR))->stmt);
}
