/*
 * error_set.c
 *		Sets of error conditions, as in the options "skip" and "retry".
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/formatting.h"

#include "base/errors.h"
#include "definition/error_set.h"

#define ANY_CONDITION (-1)

typedef struct ErrorRule
{
	int			sqlerrcode;		/* a condition, a class, or ANY_CONDITION */
	bool		excludes;
} ErrorRule;

static bool
is_sqlstate(const char *name, size_t length)
{
	return strlen(name) == length && strspn(name, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length;
}

/* PL/pgSQL has the server's only table of condition names. */
static int
look_up_condition(const char *name)
{
	int			(*recognize) (const char *, bool);

	recognize = (int (*) (const char *, bool))
		load_external_function("$libdir/plpgsql", "plpgsql_recognize_err_condition", true, NULL);
	return recognize(name, false);
}

static int
parse_condition(const char *name)
{
	const char *upper = asc_toupper(name, strlen(name));

	if (strcmp(upper, "OTHERS") == 0 || strcmp(upper, "ALL") == 0 || strcmp(upper, "*") == 0)
		return ANY_CONDITION;
	if (is_sqlstate(upper, 2))
		return MAKE_SQLSTATE(upper[0], upper[1], '0', '0', '0');
	if (is_sqlstate(upper, 5))
		return MAKE_SQLSTATE(upper[0], upper[1], upper[2], upper[3], upper[4]);
	return look_up_condition(asc_tolower(name, strlen(name)));
}

static List *
add_rule(List *set, int sqlerrcode, bool excludes)
{
	ErrorRule  *rule = palloc(sizeof(ErrorRule));

	*rule = (ErrorRule) {sqlerrcode, excludes};
	return lappend(set, rule);
}

List *
error_set_add(List *set, int sqlerrcode)
{
	return add_rule(set, sqlerrcode, false);
}

List *
error_set_parse(List *names)
{
	List	   *set = NIL;

	foreach_ptr(char, name, names)
	{
		bool		excludes = name != NULL && (name[0] == '!' || name[0] == '-');

		if (name == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					 errmsg("list of error conditions must not contain nulls")));
		set = add_rule(set, parse_condition(name + excludes), excludes);
	}
	return set;
}

bool
error_set_includes_any(List *set)
{
	foreach_ptr(ErrorRule, rule, set)
	{
		if (!rule->excludes)
			return true;
	}
	return false;
}

/* How closely a rule names the condition; 0 if not at all. */
static int
closeness(const ErrorRule *rule, int sqlerrcode)
{
	if (rule->sqlerrcode == sqlerrcode)
		return 3;
	if (rule->sqlerrcode == ERRCODE_TO_CATEGORY(sqlerrcode))
		return 2;

	/* "all" leaves out a missing object or privilege, since every item would be skipped for it. */
	return rule->sqlerrcode == ANY_CONDITION && sqlerrcode != ERRCODE_UNDEFINED_SCHEMA &&
		ERRCODE_TO_CATEGORY(sqlerrcode) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION;
}

/* The closest rule decides, and an exclusion wins a tie. */
bool
error_set_contains(List *set, int sqlerrcode)
{
	int			included = 0;
	int			excluded = 0;

	foreach_ptr(ErrorRule, rule, set)
	{
		int		   *best = rule->excludes ? &excluded : &included;

		*best = Max(*best, closeness(rule, sqlerrcode));
	}
	return included > excluded;
}
