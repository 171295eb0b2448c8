/*
 * decided.h
 *		Taking from an UPDATE or DELETE what must be computed only once.
 */
#ifndef STRIDE_DML_DECIDED_H
#define STRIDE_DML_DECIDED_H

#include "dml/statement.h"

#define DECIDED_ALIAS "stride list"

typedef struct DecidedStatement
{
	/* The raw statement, with no other tables.  It reads each value as DECIDED_ALIAS.name. */
	Node	   *raw;

	/* ResTargets that compute those values from the tables that the statement names. */
	List	   *values;

	/* The target's columns, as references: if one changes, its row's values no longer hold. */
	List	   *relied_on;

	bool		is_whole;		/* no subquery has stayed, even one that could have */
} DecidedStatement;

/* "changes" are the TableUses of all that is written.  With "decides_all", no subquery stays. */
extern DecidedStatement decide_statement(const DmlStatement *statement, const Source *target, List *changes,
										 bool decides_all);

#endif							/* STRIDE_DML_DECIDED_H */
