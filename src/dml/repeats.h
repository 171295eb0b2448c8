/*
 * repeats.h
 *		The parts of a statement that would run once, and now run for each chunk.
 */
#ifndef STRIDE_DML_REPEATS_H
#define STRIDE_DML_REPEATS_H

#include "dml/statement.h"

extern const char *repeat_obstacle(const DmlStatement *statement, const Source *source);

/* Could this subquery give another result each time, though the tables stay the same? */
extern bool varies_by_itself(Query *subquery);

#endif							/* STRIDE_DML_REPEATS_H */
