/*
 * parameters.h
 *		Parsing a job's list of parameters.
 */
#ifndef STRIDE_DEFINITION_PARAMETERS_H
#define STRIDE_DEFINITION_PARAMETERS_H

#include "access/tupdesc.h"

#include "definition/definition.h"

extern void parse_parameters(JobDefinition *job, const char *declarations, List *non_identifying);
extern Parameter *definition_find_parameter(const JobDefinition *job, const char *name);

/* A column for each parameter.  Its type is looked up, so this needs the job's search path. */
extern TupleDesc parameter_columns(const JobDefinition *job);

#endif							/* STRIDE_DEFINITION_PARAMETERS_H */
