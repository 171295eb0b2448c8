/*
 * arguments.h
 *		The values of a job's parameters.
 *
 * Conversions and defaults can run the owner's code, so all of this must be
 * called as the job's owner, under the job's search path.
 */
#ifndef STRIDE_JOB_ARGUMENTS_H
#define STRIDE_JOB_ARGUMENTS_H

#include "utils/uuid.h"

#include "repository/jobs.h"
#include "step/run.h"

typedef struct Arguments
{
	Jsonb	   *given;			/* converted to their types */
	Jsonb	   *defaults;		/* for all the others */
	Jsonb	   *identity;
	pg_uuid_t	key;			/* the same for identities whose typed values are equal */
	pg_uuid_t	series;			/* the key without the values of defaults that are not constant */
	Jsonb	   *beyond_series;	/* the identifying values that it leaves out: those, and nulls */
	bool		gives_identity; /* an identifying one was given, or has a default that moves */
} Arguments;

/* A binding for each parameter; without "values", all are null. */
extern Bindings *parameter_bindings(const JobDefinition *job, Jsonb *values);

/* Refuses unknown, missing and ill-typed values.  "stored" bears only on identity. */
extern Arguments *arguments_resolve(const JobDefinition *job, Jsonb *given, const Job *stored);

/* All the values.  An instance's defaults, once it has some, stand. */
extern Jsonb *arguments_values(const JobDefinition *job, const Arguments *arguments,
							   Jsonb *instance_defaults);

/* In identity.c: the key of those parameters that "identity" has as members. */
extern pg_uuid_t identity_key(const Bindings *params, Jsonb *identity, const char *salt);

/* Leaves out the members that are not parameters of the job. */
extern Jsonb *declared_values(const JobDefinition *job, Jsonb *values);

extern void check_argument_names(const JobDefinition *job, Jsonb *given);
extern void check_defaults(const JobDefinition *job);

/* Applies the options that come from parameters, which checks them, and runs the validator. */
extern void validate_arguments(JobDefinition *job, Jsonb *values);

#endif							/* STRIDE_JOB_ARGUMENTS_H */
