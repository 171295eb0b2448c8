/*
 * caller_settings.c
 *		The settings that a one-off job takes over from its caller's session.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc_tables.h"

#include "base/json.h"
#include "compat.h"
#include "job/caller_settings.h"
#include "pg_stride.h"

#define REPLICATION_ROLE "session_replication_role"

/* These describe the caller's connection, or how long it will wait, rather than its statement. */
static bool
belongs_to_connection(const struct config_generic *setting)
{
	static const char *const names[] = {
		"application_name", "client_connection_check_interval", "client_encoding", "client_min_messages",
		"default_transaction_deferrable", "default_transaction_read_only", "exit_on_error",
		"idle_in_transaction_session_timeout", "idle_session_timeout", "local_preload_libraries",
		"search_path", "session_preload_libraries", "statement_timeout", "synchronous_commit",
		"transaction_timeout"
	};

	for (int i = 0; i < (int) lengthof(names); i++)
		if (strcmp(setting->name, names[i]) == 0)
			return true;

	/* The flag marks the role, the random seed and the modes of the current transaction. */
	return (setting->flags & GUC_NO_RESET_ALL) != 0 || strncmp(setting->name, "tcp_", strlen("tcp_")) == 0;
}

/* Would a worker, which logs in as the current role, not have this value by itself? */
static bool
is_sessions_own(const struct config_generic *setting)
{
	/* A custom setting that has been reset is empty here, whereas a worker would find it missing. */
	if (setting->source == PGC_S_DEFAULT)
		return (setting->flags & GUC_CUSTOM_PLACEHOLDER) != 0;
	if (setting->source == PGC_S_USER || setting->source == PGC_S_DATABASE_USER)
		return GetUserId() != GetAuthenticatedUserId();
	return setting->source == PGC_S_CLIENT || setting->source == PGC_S_SESSION;
}

static bool
role_may_set(const struct config_generic *setting)
{
	return setting->context == PGC_USERSET ||
		(setting->context == PGC_SUSET && pg_parameter_aclcheck(setting->name, GetUserId(), ACL_SET) == ACLCHECK_OK);
}

/*
 * A session can have a setting that its current role may not make.  A job must
 * not get it, since that role could then restart the job with any statement.
 * Of such settings only one changes what a statement does.
 */
static void
refuse_privileged(const struct config_generic *setting)
{
	const char *role = GetUserNameFromId(GetUserId(), false);

	if (strcmp(setting->name, REPLICATION_ROLE) == 0 &&
		strcmp(GetConfigOption(REPLICATION_ROLE, false, false), "replica") == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to set parameter \"%s\" in a job of role \"%s\"", setting->name, role),
				 errdetail("Without it, the job would fire triggers that this session does not."),
				 errhint("Run GRANT SET ON PARAMETER %s TO %s.", setting->name, quote_identifier(role))));
}

Jsonb *
caller_settings_capture(void)
{
	int			count;
	struct config_generic **settings = get_guc_variables(&count);
	JsonBuilder kept;

	json_begin(&kept);
	for (int i = 0; i < count; i++)
	{
		const struct config_generic *setting = settings[i];

		if (!is_sessions_own(setting) || belongs_to_connection(setting))
			continue;
		if (!role_may_set(setting))
			refuse_privileged(setting);
		else
		{
			const char *value = GetConfigOption(setting->name, false, false);

			json_put_text(&kept, setting->name, pstrdup(value ? value : ""));
		}
	}
	return json_finish(&kept);
}

/* Does the setting choose rows or values, rather than formats or plans? */
static bool
decides_result(const char *name)
{
	if (strchr(name, '.') != NULL)
		return strncmp(name, STRIDE_SCHEMA ".", strlen(STRIDE_SCHEMA ".")) != 0;
	return strcmp(name, REPLICATION_ROLE) == 0 || strcmp(name, "default_text_search_config") == 0;
}

char *
caller_settings_conflict(Jsonb *present, Jsonb *launched)
{
	foreach_ptr(char, name, json_keys(present))
	{
		const char *value = json_text(present, name);
		const char *before = json_text(launched, name);

		if (value[0] == '\0' || !decides_result(name))
			continue;
		if (before == NULL && (GetConfigOptionFlags(name, false) & GUC_CUSTOM_PLACEHOLDER) == 0)
			before = GetConfigOptionResetString(name);
		if (before == NULL || strcmp(value, before) != 0)
			return name;
	}
	return NULL;
}
