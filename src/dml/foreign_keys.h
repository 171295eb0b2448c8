/*
 * foreign_keys.h
 *		What a statement sets off through the foreign keys that refer to its target.
 */
#ifndef STRIDE_DML_FOREIGN_KEYS_H
#define STRIDE_DML_FOREIGN_KEYS_H

#include "dml/statement.h"

/* A TableUse for each change that their actions make. */
extern List *foreign_key_changes(const DmlStatement *statement);

/* Would a later chunk see such a change? */
extern const char *foreign_key_obstacle(const DmlStatement *statement);

extern void warn_of_foreign_keys(const DmlStatement *statement);

/* Do the actions change columns that it uses, in rows that are still to come?  No stored value can hide that. */
extern bool foreign_key_updates_target(const DmlStatement *statement, Oid target);

#endif							/* STRIDE_DML_FOREIGN_KEYS_H */
