/*
 * template.h
 *		Paths and program arguments that name parameters, as in "in/{day}.csv".
 *
 * Braces around anything but a name are ordinary text, and "{{name}}" stands
 * for "{name}".  A value is never expanded again.
 */
#ifndef STRIDE_QUERY_TEMPLATE_H
#define STRIDE_QUERY_TEMPLATE_H

#include "query/bindings.h"

/* Refuses unknown names.  The parameters need not have values. */
extern void template_check(const char *template, const Bindings *params);

/* The parameters (char *) that it names. */
extern List *template_names(const char *template);

/* A null parameter is an error. */
extern char *template_expand(const char *template, const Bindings *params);
extern char *template_expand_escaped(const char *template, const Bindings *params,
									 char *(*escape) (const char *value));

/*
 * Also keeps a value from climbing out of the directory that the template puts
 * it in.  With "is_glob", a value's wildcards are escaped.  Neither applies to
 * a parameter that is the whole path.
 */
extern char *template_expand_path(const char *template, const Bindings *params, bool is_glob);

#endif							/* STRIDE_QUERY_TEMPLATE_H */
