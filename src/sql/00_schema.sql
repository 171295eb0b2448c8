-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION pg_stride" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

-- Made here, not by the control file, which would adopt a schema made by anyone.
CREATE SCHEMA stride;
COMMENT ON SCHEMA stride IS 'batch jobs with checkpoints, skip, retry and restart';
GRANT USAGE ON SCHEMA stride TO PUBLIC;

