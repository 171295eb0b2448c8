/*
 * role.c
 *		Acting as another role for a while.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/role.h"

/*
 * Code that runs as another role is restricted, so that it can leave nothing
 * behind (a setting, a deferred trigger, a temporary object) for the caller
 * to run later with the caller's rights.
 */
void
role_scope_begin(RoleScope *scope, Oid role, const char *search_path)
{
	GetUserIdAndSecContext(&scope->saved_user, &scope->saved_flags);
	if (role != scope->saved_user)
		SetUserIdAndSecContext(role, scope->saved_flags | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	scope->guc_level = NewGUCNestLevel();
	role_scope_set("search_path", search_path);
}

/* Changes a setting until the innermost role scope, or other level of NewGUCNestLevel(), ends. */
void
role_scope_set(const char *name, const char *value)
{
	set_config_option(name, value, superuser() ? PGC_SUSET : PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
}

void
role_scope_end(RoleScope *scope)
{
	AtEOXact_GUC(false, scope->guc_level);
	SetUserIdAndSecContext(scope->saved_user, scope->saved_flags);
}
