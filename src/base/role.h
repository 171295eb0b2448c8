/*
 * role.h
 *		Acting as another role for a while.
 */
#ifndef STRIDE_BASE_ROLE_H
#define STRIDE_BASE_ROLE_H

#include "utils/guc.h"

typedef struct RoleScope
{
	Oid			saved_user;
	int			saved_flags;
	int			guc_level;
} RoleScope;

/* An abort leaves the scope too, so no PG_TRY is needed. */
extern void role_scope_begin(RoleScope *scope, Oid role, const char *search_path);
extern void role_scope_set(const char *name, const char *value);
extern void role_scope_end(RoleScope *scope);

#endif							/* STRIDE_BASE_ROLE_H */
