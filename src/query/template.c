/*
 * template.c
 *		Paths and program arguments that name parameters, as in "in/{day}.csv".
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "compat.h"
#include "query/template.h"

/* A stretch of a template: literal text, or the name of a parameter. */
typedef struct Piece
{
	bool		is_name;
	char	   *text;
} Piece;

/* The length of the "{name}" that begins here, or 0. */
static int
reference_length(const char *text)
{
	const char *end = text + 1;

	if (*text != '{' || isdigit((unsigned char) *end))
		return 0;
	while (isalnum((unsigned char) *end) || *end == '_' || IS_HIGHBIT_SET(*end))
		end++;
	return end > text + 1 && *end == '}' ? (int) (end + 1 - text) : 0;
}

static List *
split_template(const char *template)
{
	List	   *pieces = NIL;

	while (*template != '\0')
	{
		Piece	   *piece = palloc(sizeof(Piece));
		int			length = reference_length(template);
		int			inner = *template == '{' ? reference_length(template + 1) : 0;

		piece->is_name = length > 0;
		if (inner > 0 && template[inner + 1] == '}')
			length = inner + 2;
		if (length > 0)
			piece->text = pnstrdup(template + 1, length - 2);
		else
		{
			length = 1 + (int) strcspn(template + 1, "{");
			piece->text = pnstrdup(template, length);
		}
		pieces = lappend(pieces, piece);
		template += length;
	}
	return pieces;
}

List *
template_names(const char *template)
{
	List	   *names = NIL;

	foreach_ptr(Piece, piece, split_template(template))
	{
		if (piece->is_name)
			names = lappend(names, piece->text);
	}
	return names;
}

void
template_check(const char *template, const Bindings *params)
{
	foreach_ptr(char, name, template_names(template))
		(void) bindings_param_text(params, name);
}

char *
template_expand_escaped(const char *template, const Bindings *params,
						char *(*escape) (const char *value))
{
	StringInfoData result;

	initStringInfo(&result);
	foreach_ptr(Piece, piece, split_template(template))
	{
		const char *text = piece->is_name ? bindings_param_text(params, piece->text) : piece->text;

		if (text == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					 errmsg("parameter \"%s\" must not be null, since \"%s\" uses it",
							piece->text, template)));
		appendStringInfoString(&result, piece->is_name ? escape(text) : text);
	}
	return result.data;
}

char *
template_expand(const char *template, const Bindings *params)
{
	return template_expand_escaped(template, params, pstrdup);
}

static char *
escape_wildcards(const char *value)
{
	StringInfoData escaped;

	initStringInfo(&escaped);
	for (; *value != '\0'; value++)
	{
		if (strchr("*?[\\", *value) != NULL)
			appendStringInfoChar(&escaped, '\\');
		appendStringInfoChar(&escaped, *value);
	}
	return escaped.data;
}

/* Is there a ".." at or after the path's component that holds the first value? */
static bool
value_climbs(const char *path, List *pieces)
{
	const char *component = path;

	foreach_ptr(Piece, piece, pieces)
	{
		if (piece->is_name)
		{
			while (component > path && component[-1] != '/')
				component--;
			return strstr(psprintf("/%s/", component), "/../") != NULL;
		}
		component += strlen(piece->text);
	}
	return false;
}

char *
template_expand_path(const char *template, const Bindings *params, bool is_glob)
{
	List	   *pieces = split_template(template);
	char	   *path;

	if (list_length(pieces) == 1)
		return template_expand(template, params);
	path = template_expand_escaped(template, params, is_glob ? escape_wildcards : pstrdup);
	if (value_climbs(path, pieces))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("path \"%s\" climbs out of its directory", path),
				 errdetail("In \"%s\", \"..\" may come only before the first parameter.", template)));
	return path;
}
