/*
 * jobs.c
 *		The stored jobs and their definitions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"

#include "repository/jobs.h"
#include "repository/store.h"

static Job *
job_from_row(const Rows *rows, uint64 row)
{
	Job		   *job;

	if (row >= rows->count)
		return NULL;
	job = palloc(sizeof(Job));
	job->id = row_int(rows, row, "id");
	job->name = row_text(rows, row, "name");
	job->owner = DatumGetObjectId(row_datum(rows, row, "owner"));
	job->definition_id = row_int(rows, row, "definition_id");
	job->max_concurrent = (int) row_int(rows, row, "max_concurrent");
	job->work = row_json(rows, row, "work");
	job->title = row_text(rows, row, "title");
	job->params_of_0_1 = row_text(rows, row, "params_of_0_1");
	job->salt = row_text(rows, row, "salt");
	return job;
}

List *
jobs_from_rows(const Rows *rows)
{
	List	   *jobs = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		jobs = lappend(jobs, job_from_row(rows, row));
	return jobs;
}

/* A title is private, so only a role that can see it finds a job by it. */
Job *
job_find(const char *name, JobLock lock)
{
	static const char *const queries[] = {
		[JOB_UNLOCKED] = "SELECT * FROM stride.job WHERE name = $1",
		[JOB_KEPT] = "SELECT * FROM stride.job WHERE name = $1 FOR KEY SHARE",
		[JOB_EXCLUSIVE] = "SELECT * FROM stride.job WHERE name = $1 FOR UPDATE",
	};
	Rows	   *rows = STORE(queries[lock], arg_text(name));

	if (rows->count == 0 &&
		(rows = STORE("SELECT name FROM stride.job "
					  "WHERE title IS NOT NULL AND ARRAY[title] = ARRAY[$1] AND pg_has_role($2, owner, 'USAGE')",
					  arg_text(name), ARG_OID(GetUserId())))->count > 0)
		rows = STORE(queries[lock], arg_text(row_text(rows, 0, "name")));
	return job_from_row(rows, 0);
}

Job *
job_find_by_id(int64 id)
{
	return job_from_row(STORE("SELECT * FROM stride.job WHERE id = $1", ARG_INT(id)), 0);
}

bool
job_insert(const char *name, Oid owner, Jsonb *body, int max_concurrent)
{
	return STORE("WITH job AS ("
				 "  INSERT INTO stride.job (name, owner, definition_id, max_concurrent, salt)"
				 "  VALUES ($1, $2, nextval('stride.job_definition_id_seq'), $4, gen_random_uuid())"
				 "  ON CONFLICT DO NOTHING RETURNING id, definition_id) "
				 "INSERT INTO stride.job_definition (id, job_id, body) "
				 "SELECT definition_id, id, $3 FROM job",
				 arg_text(name), ARG_OID(owner), arg_json(body), arg_id(max_concurrent))->count > 0;
}

/* Defining a job again as it is, as deployments do, stores nothing. */
void
job_replace(const Job *job, Jsonb *body, int max_concurrent)
{
	STORE("WITH definition AS ("
		  "  INSERT INTO stride.job_definition (job_id, body)"
		  "  SELECT job_id, $3 FROM stride.job_definition WHERE id = $2 AND body::text <> $3::text"
		  "  RETURNING id) "
		  "UPDATE stride.job SET definition_id = definition.id, max_concurrent = $4 "
		  "FROM definition WHERE job.id = $1",
		  ARG_INT(job->id), ARG_INT(job->definition_id), arg_json(body), arg_id(max_concurrent));
}

void
job_set_owner(Job *job, Oid owner)
{
	STORE("WITH past AS (UPDATE stride.job_execution SET former_owner = $3 WHERE job_id = $1 AND former_owner IS NULL) "
		  "UPDATE stride.job SET owner = $2 WHERE id = $1", ARG_INT(job->id), ARG_OID(owner), ARG_OID(job->owner));
	job->owner = owner;
}

void
job_set_name(Job *job, const char *name)
{
	STORE("UPDATE stride.job SET name = $2, title = NULL WHERE id = $1", ARG_INT(job->id), arg_text(name));
	job->name = name;
}

List *
jobs_that_run(const Job *job)
{
	return jobs_from_rows(STORE("SELECT j.* FROM stride.job j JOIN stride.job_definition d ON d.id = j.definition_id "
								"WHERE j.owner = $1 AND jsonb_path_exists(d.body,"
								"  'strict $.steps.** ? (@.kind == \"job_step\" && @.job == $name)',"
								"  jsonb_build_object('name', $2))",
								ARG_OID(job->owner), arg_text(job->name)));
}

void
jobs_lock_nesting(Oid owner)
{
	LockDatabaseObject(store_relation("job"), owner, 0, ExclusiveLock);
}

Jsonb *
job_definition_body(int64 definition_id)
{
	return row_json(STORE("SELECT body FROM stride.job_definition WHERE id = $1",
						  ARG_INT(definition_id)),
					0, "body");
}

List *
jobs_forget_dropped_owners(void)
{
	Rows	   *rows = STORE("WITH dropped AS (SELECT DISTINCT owner FROM stride.job"
							 "  WHERE owner <> $1 AND NOT EXISTS (SELECT FROM pg_roles WHERE oid = owner)), "
							 "forgotten AS (UPDATE stride.job SET owner = $1 WHERE owner IN (TABLE dropped)) "
							 "TABLE dropped", ARG_OID(InvalidOid));
	List	   *roles = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		roles = lappend_oid(roles, DatumGetObjectId(row_datum(rows, row, "owner")));
	return roles;
}
