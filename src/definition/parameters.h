/*
 * parameters.h
 *		Parsing a job's list of parameters.
 */
#ifndef STRIDE_PARAMETERS_H
#define STRIDE_PARAMETERS_H

#include "definition/definition.h"

extern void parse_parameters(JobDefinition *job, const char *declarations, List *non_identifying);
extern Parameter *definition_find_parameter(const JobDefinition *job, const char *name);

#endif							/* STRIDE_PARAMETERS_H */
