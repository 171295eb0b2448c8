/*
 * clock_stamp.c
 *		Whether a default or a trigger gives a column the time of the writing transaction.
 *
 * That time is now(), or any later reading of the clock.  statement_timestamp()
 * is not one: in a procedure, it can be long before the transaction.
 *
 * A trigger is judged by the assignments in its PL/pgSQL source.  One in another
 * language is no evidence either way.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/proclang.h"
#include "commands/trigger.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "parser/scanner.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/errors.h"
#include "compat.h"
#include "reader/mark/clock_stamp.h"

/* Through how many variables a value is followed. */
#define MAX_VARIABLE_DEPTH 3

typedef struct Token
{
	const char *text;			/* a name is folded or unquoted */
	int			location;
} Token;

typedef struct TriggerBody
{
	const char *source;
	List	   *tokens;
	const char *column;
} TriggerBody;

static Stamp stamp_of_target(const TriggerBody *body, const char *name, bool is_field, int depth);

static bool
is_current_timestamp(const Node *value)
{
	return IsA(value, SQLValueFunction) && ((const SQLValueFunction *) value)->op == SVFOP_CURRENT_TIMESTAMP;
}

bool
default_is_clock(const Node *value)
{
	Oid			function = value != NULL && IsA(value, FuncExpr) ? ((const FuncExpr *) value)->funcid : InvalidOid;

	return function == F_NOW || function == F_TRANSACTION_TIMESTAMP || function == F_CLOCK_TIMESTAMP ||
		(value != NULL && is_current_timestamp(value));
}

static List *
split_into_tokens(const char *source)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(source, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	YYLTYPE		location;
	List	   *tokens = NIL;

	extra.escape_string_warning = false;
	while (core_yylex(&value, &location, scanner) != 0)
	{
		/* The scanner ends the current token with a zero byte. */
		const char *text = extra.scanbuf + location;
		Token	   *token = palloc(sizeof(Token));

		*token = (Token) {text[0] == '"' ? value.str : downcase_identifier(text, (int) strlen(text), false, false), location};
		tokens = lappend(tokens, token);
	}
	scanner_finish(scanner);
	return tokens;
}

static const char *
token_text(const TriggerBody *body, int n)
{
	return n >= 0 && n < list_length(body->tokens) ? ((Token *) list_nth(body->tokens, n))->text : ";";
}

static bool
token_is(const TriggerBody *body, int n, const char *text)
{
	return strcmp(token_text(body, n), text) == 0;
}

static bool
begins_statement(const TriggerBody *body, int n)
{
	static const char *const openers[] = {";", "declare", "begin", "then", "else", "loop"};

	for (int i = 0; i < (int) lengthof(openers); i++)
		if (token_is(body, n - 1, openers[i]))
			return true;
	return false;
}

/* NEW, or a copy of it. */
static bool
is_returned(const TriggerBody *body, const char *record)
{
	for (int n = 0; n < list_length(body->tokens); n++)
		if (token_is(body, n, "return") && token_is(body, n + 1, record))
			return strcmp(record, "old") != 0;
	return strcmp(record, "new") == 0;
}

typedef struct Parsing
{
	const char *text;
	Node	   *value;
} Parsing;

static void
parse_value(void *arg)
{
	Parsing    *parsing = arg;
	SelectStmt *select = (SelectStmt *) linitial_node(RawStmt, raw_parser(parsing->text, RAW_PARSE_PLPGSQL_EXPR))->stmt;

	if (select->targetList != NIL)
		parsing->value = linitial_node(ResTarget, select->targetList)->val;
}

/* What is assigned to the name that token n is, past any type that it is declared with; or NULL. */
static Node *
assigned_value(const TriggerBody *body, int n)
{
	Parsing		parsing = {0};
	int			first;
	int			end;

	for (n++; !token_is(body, n, ":=") && !token_is(body, n, "=") && !token_is(body, n, "default"); n++)
		if (!isalpha((unsigned char) token_text(body, n)[0]))
			return NULL;
	for (end = n; !token_is(body, end, ";");)
		end++;
	if (end == list_length(body->tokens))
		return NULL;
	first = ((Token *) list_nth(body->tokens, n + 1))->location;
	parsing.text = pnstrdup(body->source + first, ((Token *) list_nth(body->tokens, end))->location - first);

	/* It does not parse if it was a comparison within a CASE expression. */
	return raise_if_interruption(try_in_subtransaction(parse_value, &parsing)) == NULL ? parsing.value : NULL;
}

static bool
calls_clock(const FuncCall *call)
{
	const char *name = strVal(llast(call->funcname));

	return call->args == NIL &&
		(strcmp(name, "now") == 0 || strcmp(name, "transaction_timestamp") == 0 || strcmp(name, "clock_timestamp") == 0) &&
		(list_length(call->funcname) == 1 || strcmp(strVal(linitial(call->funcname)), "pg_catalog") == 0);
}

static Stamp
stamp_of_reference(const TriggerBody *body, const ColumnRef *ref, int depth)
{
	bool		is_field = list_length(ref->fields) == 2;
	const char *first = strVal(linitial(ref->fields));
	const char *name = IsA(llast(ref->fields), String) ? strVal(llast(ref->fields)) : "*";

	if (list_length(ref->fields) > 2 || depth == MAX_VARIABLE_DEPTH)
		return STAMP_OTHER;
	if (is_field && strcmp(name, body->column) == 0 && (strcmp(first, "old") == 0 || is_returned(body, first)))
		return STAMP_NONE;
	if (is_field && !is_returned(body, first))
		return STAMP_OTHER;
	return stamp_of_target(body, name, is_field, depth + 1) == STAMP_CLOCK ? STAMP_CLOCK : STAMP_OTHER;
}

/* The expressions of which a COALESCE or a CASE gives one; NIL for any other. */
static List *
alternatives(Node *value)
{
	List	   *results = NIL;

	if (IsA(value, CoalesceExpr))
		return ((CoalesceExpr *) value)->args;
	if (!IsA(value, CaseExpr) || ((CaseExpr *) value)->defresult == NULL)
		return NIL;
	foreach_ptr(CaseWhen, when, ((CaseExpr *) value)->args)
		results = lappend(results, when->result);
	return lappend(results, ((CaseExpr *) value)->defresult);
}

static bool
is_cast_to_timestamptz(const Node *value)
{
	const TypeName *type = IsA(value, TypeCast) ? ((const TypeCast *) value)->typeName : NULL;

	return type != NULL && type->typmods == NIL && LookupTypeNameOid(NULL, type, true) == TIMESTAMPTZOID;
}

static Stamp
stamp_of_value(const TriggerBody *body, Node *value, int depth)
{
	Stamp		stamp = alternatives(value) != NIL ? STAMP_NONE : STAMP_OTHER;

	if (is_current_timestamp(value) || (IsA(value, FuncCall) && calls_clock((FuncCall *) value)))
		return STAMP_CLOCK;
	if (IsA(value, ColumnRef))
		return stamp_of_reference(body, (ColumnRef *) value, depth);
	if (is_cast_to_timestamptz(value))
		return stamp_of_value(body, ((TypeCast *) value)->arg, depth);
	if (IsA(value, MinMaxExpr) && ((MinMaxExpr *) value)->op == IS_GREATEST)
	{
		foreach_ptr(Node, operand, ((MinMaxExpr *) value)->args)
		{
			if (stamp_of_value(body, operand, depth) == STAMP_CLOCK)
				return STAMP_CLOCK;
		}
	}
	foreach_ptr(Node, alternative, alternatives(value))
	{
		Stamp		own = stamp_of_value(body, alternative, depth);

		stamp = Max(stamp, own);
	}
	return stamp;
}

/* Of all the assignments to a variable, or to a field of the new row. */
static Stamp
stamp_of_target(const TriggerBody *body, const char *name, bool is_field, int depth)
{
	Stamp		stamp = STAMP_NONE;

	for (int n = 0; n < list_length(body->tokens); n++)
	{
		Node	   *value;
		Stamp		own;

		if (!token_is(body, n, name) || !begins_statement(body, is_field ? n - 2 : n) ||
			(is_field && !(token_is(body, n - 1, ".") && is_returned(body, token_text(body, n - 2)))) ||
			(value = assigned_value(body, n)) == NULL)
			continue;
		own = stamp_of_value(body, value, depth);
		stamp = Max(stamp, own);
	}
	return stamp;
}

static Stamp
function_stamp(Oid id, const char *column)
{
	HeapTuple	function = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(id));
	bool		isnull;
	const char *source;

	if (!HeapTupleIsValid(function) || ((Form_pg_proc) GETSTRUCT(function))->prolang != get_language_oid("plpgsql", true))
		return STAMP_NONE;
	source = TextDatumGetCString(SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull));
	return stamp_of_target(&(TriggerBody) {source, split_into_tokens(source), column}, column, true, 0);
}

Stamp
triggers_stamp(TableColumn column, int event)
{
	Relation	table = relation_open(column.table, AccessShareLock);
	TriggerDesc *triggers = CopyTriggerDesc(table->trigdesc);
	Stamp		stamp = STAMP_NONE;

	relation_close(table, NoLock);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];
		Stamp		own;

		if (!TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_BEFORE, event) ||
			(trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN && trigger->tgenabled != TRIGGER_FIRES_ALWAYS))
			continue;
		own = function_stamp(trigger->tgfoid, get_attname(column.table, column.column, false));
		stamp = Max(stamp, own);
	}
	return stamp;
}
