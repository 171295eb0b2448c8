/*
 * access.c
 *		Who may reach the server's files, and by which paths.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "base/json.h"
#include "file/access.h"
#include "file/open_file.h"
#include "query/template.h"

static void
check_privilege(FileUse use)
{
	Oid			needed = use == FILE_READ ? ROLE_PG_READ_SERVER_FILES : ROLE_PG_WRITE_SERVER_FILES;

	if (!has_privs_of_role(GetUserId(), needed))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 use == FILE_READ ? errmsg("permission denied to read a file on the server") :
				 errmsg("permission denied to write a file on the server"),
				 errdetail("The job runs as \"%s\", which lacks the privileges of the \"%s\" role.",
						   GetUserNameFromId(GetUserId(), false), GetUserNameFromId(needed, false)),
				 use == FILE_READ ?
				 errhint("Grant that role to the job's owner.  Or send the file from the client with \\lo_import, "
						 "and read it by the path lo:OID.") :
				 errhint("Grant that role to the job's owner, and restart the job.")));
}

char *
permitted_path(Jsonb *definition, const ItemEnvironment *environment, FileUse use)
{
	char	   *path = json_required_text(definition, "path");

	if (environment->checking)
	{
		template_check(path, environment->params);
		if (path[0] == '{')
			return path;
	}
	else
		path = template_expand_path(path, environment->params, false);

	if (names_large_object(path) && use == FILE_READ)
		return path;
	if (!environment->checking)
		check_privilege(use);

	/* A relative path would lead into the data directory. */
	if (!is_absolute_path(path))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("path \"%s\" is not absolute", path),
				 errhint("Give the file's full path on the database server.  In it, {name} stands for a parameter.")));
	return path;
}

int
compare_paths(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}
