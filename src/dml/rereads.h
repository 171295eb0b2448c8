/*
 * rereads.h
 *		What a statement that runs in parts would read of its own earlier writes.
 */
#ifndef STRIDE_DML_REREADS_H
#define STRIDE_DML_REREADS_H

#include "dml/statement.h"
#include "effects/footprint.h"

/* Does it name a table that it writes a second time? */
extern const char *reread_obstacle(const DmlStatement *statement);

/* The TableUses of the tables that it reads, other than its source's rows one by one. */
extern List *find_lookups(const DmlStatement *statement, const Source *source);

/* What its functions and triggers have been seen to do. */
extern const char *hidden_obstacle(const DmlStatement *statement, const Source *source, const Footprint *footprint);

/* No way of running it helps if they change other rows of its target. */
extern void check_hidden_updates(const DmlStatement *statement, const Footprint *footprint);

#endif							/* STRIDE_DML_REREADS_H */
