/*
 * dml.h
 *		One statement, run chunk by chunk.
 */
#ifndef STRIDE_DML_DML_H
#define STRIDE_DML_DML_H

#include "definition/definition.h"
#include "dml/plan.h"

typedef struct DmlStep
{
	DmlParts	parts;
	DmlPlan		plan;
	bool		reads_anew;		/* each chunk runs all of the statement */
	const char *reason;			/* for the way that was taken, or NULL */
} DmlStep;

/* Adds to the footprint.  It refuses a statement whose result would not be the same. */
extern DmlStep *dml_open(const StepDefinition *step, const ItemEnvironment *environment);

/* Have its functions or triggers shown that it must be run in another way? */
extern bool dml_is_outdated(const DmlStep *dml);

/* The keys of the rows that a version of the statement picks; NULL if they cannot be named. */
extern SelectStmt *dml_select_row_names(const DmlStep *dml, const char *sql);

#endif							/* STRIDE_DML_DML_H */
