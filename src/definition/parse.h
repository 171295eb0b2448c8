/*
 * parse.h
 *		Parsing a job's definition into plain structs.
 *
 * Parsing checks all that needs no catalog.  The SQL within is checked by the
 * code that will run it.
 */
#ifndef STRIDE_DEFINITION_PARSE_H
#define STRIDE_DEFINITION_PARSE_H

#include "definition/definition.h"

extern JobDefinition *definition_parse(Jsonb *body);

/* Sets the options that steps take from parameters, as job XML can have them do. */
extern void definition_apply_params(JobDefinition *job, Jsonb *values);
extern void pacing_parse(Pacing *pacing, Jsonb *options);

/* Adds the data errors to a set that names none to skip. */
extern List *skip_set_with_defaults(List *skip);

#endif							/* STRIDE_DEFINITION_PARSE_H */
