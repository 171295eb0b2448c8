-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION pg_stride UPDATE TO '0.2.0'" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

/*
 * Tables, and what is stored in them.
 */

ALTER TABLE stride.job ADD work jsonb, ADD title text;
ALTER TABLE stride.job_instance ADD series uuid, ADD series_run integer, ADD caller_settings jsonb;
ALTER TABLE stride.job_execution ADD catch_up jsonb, ADD followed_by bigint;

-- The keys of 0.1.0 left out the values of defaults that are not constant.
UPDATE stride.job_instance SET series = key, series_run = run;

-- It knew a one-off job only by its name.
UPDATE stride.job j SET work = '{}'
FROM stride.job_definition d
WHERE d.id = j.definition_id AND j.name ~ '^dml_[0-9a-f]{20}$' AND d.body #>> '{steps,0,name}' = 'dml';

UPDATE stride.job_instance i SET caller_settings = '{}'
FROM stride.job j, stride.job_execution e
WHERE j.id = i.job_id AND j.work IS NOT NULL AND e.id = i.last_execution_id
  AND e.status NOT IN ('COMPLETED', 'ABANDONED');

CREATE INDEX ON stride.job (title) WHERE title IS NOT NULL;
CREATE UNIQUE INDEX job_instance_series ON stride.job_instance (job_id, series, series_run);
CREATE INDEX job_instance_unfinished ON stride.job_instance (job_id) WHERE caller_settings IS NOT NULL;

/*
 * Functions and views.
 */
