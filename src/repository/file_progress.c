/*
 * file_progress.c
 *		What is stored of how far files have been read.
 */
#include "postgres.h"

#include "compat.h"
#include "repository/file_progress.h"
#include "repository/store.h"

/* A new definition may spell the directory in another way. */
static char *
stored_path(const char *path)
{
	char	   *stored = pstrdup(path);

	canonicalize_path(stored);
	return stored;
}

static StoreArg
arg_paths(List *paths)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	foreach_ptr(char, path, paths)
		accumArrayResult(array, CStringGetTextDatum(stored_path(path)), false, TEXTOID, CurrentMemoryContext);
	return arg_array(array);
}

/* "OFFSET 0" keeps this a probe for each path, however many files the step has ever loaded. */
LoadedFile *
loaded_files_find(int64 mark_id, List *paths)
{
	LoadedFile *files = palloc0(list_length(paths) * sizeof(LoadedFile));
	Rows	   *rows;

	for (int i = 0; i < list_length(paths); i++)
		files[i].path = list_nth(paths, i);
	rows = STORE("SELECT p.n, f.* FROM unnest($2) WITH ORDINALITY p (path, n), LATERAL ("
				 "  SELECT next_line, checksum, is_complete, size, modified, loaded_at FROM stride.loaded_file"
				 "  WHERE mark_id = $1 AND path = ARRAY[p.path] OFFSET 0) f",
				 ARG_INT(mark_id), arg_paths(paths));
	for (uint64 row = 0; row < rows->count; row++)
	{
		LoadedFile *file = &files[row_int(rows, row, "n") - 1];

		file->next_line = row_int(rows, row, "next_line");
		file->checksum = (uint32) row_int(rows, row, "checksum");
		file->is_complete = row_bool(rows, row, "is_complete");
		file->size = row_int(rows, row, "size");
		file->modified = row_int(rows, row, "modified");
		file->loaded_at = row_int(rows, row, "loaded_at");
	}
	return files;
}

bool
loaded_file_advance(int64 job_id, int64 mark_id, const LoadedFile *file, int64 earlier_line)
{
	return STORE("INSERT INTO stride.loaded_file AS f"
				 "  (job_id, mark_id, path, next_line, checksum, is_complete, size, modified, loaded_at, identity) "
				 "VALUES ($1, $2, ARRAY[$3], $4, $5, $6, $7, $8, now(), nullif($10, 0)) "
				 "ON CONFLICT (mark_id, path) DO UPDATE"
				 "  SET next_line = $4, checksum = $5, is_complete = $6, size = $7, modified = $8, loaded_at = now(),"
				 "      identity = coalesce(excluded.identity, f.identity)"
				 "  WHERE f.next_line = $9 AND NOT f.is_complete",
				 ARG_INT(job_id), ARG_INT(mark_id), arg_text(stored_path(file->path)), ARG_INT(file->next_line),
				 ARG_INT(file->checksum), ARG_BOOL(file->is_complete), ARG_INT(file->size),
				 ARG_TIME(file->modified), ARG_INT(earlier_line), ARG_INT(file->identity))->count > 0;
}

void
loaded_file_note_copy(int64 mark_id, const LoadedFile *file)
{
	STORE("UPDATE stride.loaded_file SET size = $3, modified = $4, identity = nullif($5, 0) WHERE mark_id = $1 AND path = ARRAY[$2]",
		  ARG_INT(mark_id), arg_text(stored_path(file->path)), ARG_INT(file->size), ARG_TIME(file->modified),
		  ARG_INT(file->identity));
}

bool
loaded_files_take_over(int64 mark_id, List *paths)
{
	return STORE("UPDATE stride.loaded_file f SET mark_id = $1 FROM ("
				 "  SELECT DISTINCT ON (o.path) o.mark_id, o.path"
				 "  FROM stride.mark m, stride.mark other, unnest($2) p (path), stride.loaded_file o"
				 "  WHERE m.id = $1 AND other.job_id = m.job_id AND other.step_name = m.step_name"
				 "    AND ARRAY(SELECT jsonb_object_keys(other.params)) <> ARRAY(SELECT jsonb_object_keys(m.params))"
				 "    AND o.mark_id = other.id AND o.path = ARRAY[p.path]"
				 "    AND NOT EXISTS (SELECT FROM stride.loaded_file WHERE mark_id = $1 AND path = o.path)"
				 "  ORDER BY o.path, o.is_complete DESC, o.next_line DESC) old "
				 "WHERE f.mark_id = old.mark_id AND f.path = old.path",
				 ARG_INT(mark_id), arg_paths(paths))->count > 0;
}

/* The former name stays known, since the file may be delivered again under it. */
bool
loaded_files_follow_renames(int64 mark_id, const LoadedFile *files, int count)
{
	ArrayBuildState *identities = initArrayResult(INT8OID, CurrentMemoryContext, false);
	List	   *paths = NIL;

	for (int i = 0; i < count; i++)
	{
		paths = lappend(paths, unconstify(char *, files[i].path));
		accumArrayResult(identities, Int64GetDatum(files[i].identity), false, INT8OID, CurrentMemoryContext);
	}
	return STORE("INSERT INTO stride.loaded_file AS f"
				 "  (job_id, mark_id, path, next_line, checksum, is_complete, size, modified, loaded_at, identity) "
				 "SELECT job_id, $1, ARRAY[p.path], next_line, checksum, is_complete, size, modified, loaded_at, p.identity "
				 "FROM unnest($2, $3) p (path, identity), LATERAL ("
				 "  SELECT * FROM stride.loaded_file WHERE mark_id = $1 AND identity = p.identity"
				 "  ORDER BY is_complete DESC, next_line DESC LIMIT 1) former "
				 "ON CONFLICT (mark_id, path) DO UPDATE"
				 "  SET next_line = excluded.next_line, checksum = excluded.checksum, is_complete = excluded.is_complete"
				 "  WHERE (f.is_complete, f.next_line) < (excluded.is_complete, excluded.next_line)",
				 ARG_INT(mark_id), arg_paths(paths), arg_array(identities))->count > 0;
}

List *
parts_of_latest_work(int64 instance_id, const char *step_name)
{
	Rows	   *rows = STORE("WITH attempts AS ("
							 "  SELECT id, coalesce(resumes, id) AS work FROM stride.step_execution"
							 "  WHERE instance_id = $1 AND step_name = $2 AND NOT is_replay) "
							 "SELECT DISTINCT ON (number) bounds, checkpoint FROM stride.partition_execution "
							 "WHERE step_execution_id = ANY (ARRAY("
							 "  SELECT id FROM attempts WHERE work = (SELECT max(work) FROM attempts))) "
							 "ORDER BY number, step_execution_id DESC",
							 ARG_INT(instance_id), arg_text(step_name));
	List	   *parts = NIL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		Partition  *part = partition_create(NULL, row_json(rows, row, "bounds"));

		part->checkpoint = row_json(rows, row, "checkpoint");
		parts = lappend(parts, part);
	}
	return parts;
}
