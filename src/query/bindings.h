/*
 * bindings.h
 *		Typed values that a job's SQL reads as qualifier.name.
 */
#ifndef STRIDE_QUERY_BINDINGS_H
#define STRIDE_QUERY_BINDINGS_H

#include "datatype/timestamp.h"
#include "nodes/params.h"
#include "parser/parse_node.h"
#include "utils/jsonb.h"

#define PARAMS_QUALIFIER "params"

typedef struct Binding
{
	const char *qualifier;
	const char *name;
	Oid			type;
	int32		typmod;
	bool	   *is_used;		/* has SQL named it?  Shared by its copies; NULL if hidden */
} Binding;

/* Binding i is the parameter $(i + 1), with its value in values->params[i]. */
typedef struct Bindings
{
	int			count;
	int			first_own;		/* those before it were copied from the base */
	Binding    *names;
	ParamListInfo values;
	TupleDesc	own_columns;

	/* If set, statements choose their rows as of this time: see clock.h. */
	TimestampTz launched_at;
} Bindings;

/* A copy of "base", which may be NULL, plus a null binding for each column. */
extern Bindings *bindings_extend(const Bindings *base, const char *qualifier, TupleDesc columns);
extern Bindings *bindings_copy(const Bindings *base);

/* Adds a hidden binding, which only the SQL that we build can read; returns its number for bindings_set(). */
extern int	bindings_add_hidden(Bindings *bindings, Oid type);
extern Node *make_hidden_reference(int number);

/* NULL if there are none, as the server itself passes; Citus crashes on an empty list. */
extern ParamListInfo bindings_for_executor(const Bindings *bindings);

/* These set the bindings that were added to the base, counted from 0. */
extern void bindings_set(Bindings *bindings, int column, Datum value, bool isnull);
extern void bindings_set_from_object(Bindings *bindings, Jsonb *object);

/* A parameter's value as text, or NULL; an unknown name is an error. */
extern char *bindings_param_text(const Bindings *bindings, const char *name);

/* Has any SQL or template named one of those that were added to the base? */
extern bool bindings_are_used(const Bindings *bindings);

/* The first is for a job's SQL, and the second for deparsed SQL, which has $n in place of the names. */
extern void bindings_setup_parser(ParseState *pstate, void *bindings);
extern void bindings_setup_parser_for_numbers(ParseState *pstate, void *bindings);

/* Refuses unknown parameters in a statement that cannot be analyzed yet. */
extern void bindings_check_references(const Bindings *bindings, Node *statement);

#endif							/* STRIDE_QUERY_BINDINGS_H */
