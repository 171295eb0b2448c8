/*
 * options.c
 *		The arguments that readers and writers of files share.
 */
#include "postgres.h"

#include "base/json.h"
#include "file/options.h"

void
report_invalid_option(const char *name, const char *requirement)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("argument \"%s\" %s", name, requirement)));
}

static char
character_option(Jsonb *definition, const char *name, char absent)
{
	const char *value = json_text(definition, name);

	if (value == NULL)
		return absent;
	if (strcmp(value, "\\t") == 0)
		return '\t';
	if (strlen(value) != 1 || IS_HIGHBIT_SET(value[0]) || value[0] == '\n' || value[0] == '\r')
		report_invalid_option(name, "must be one ASCII character, and not a line end");
	return value[0];
}

void
read_dialect_options(Dialect *dialect, Jsonb *definition)
{
	const char *quote = json_text(definition, "quote");

	dialect->delimiter = character_option(definition, "delimiter", '\0');
	dialect->quote = quote != NULL && quote[0] == '\0' ? '\0' : character_option(definition, "quote", '"');
	dialect->escape = character_option(definition, "escape", dialect->quote);
	dialect->escapes_all = dialect->escape != dialect->quote && !json_bool(definition, "raw", false);
	if (dialect->escape != dialect->quote && dialect->escape == dialect->delimiter)
		report_invalid_option("escape", "must not be the delimiter");
	if (dialect->quote == ' ' || dialect->quote == (dialect->delimiter ? dialect->delimiter : ','))
		report_invalid_option("quote", "must be neither a space nor the delimiter");
}
