-- The demo's tables and helpers.

CREATE EXTENSION pg_stride;

\echo 'Generating a million customers...'
SELECT setseed(0.5) \gset
CREATE TABLE customer AS
    SELECT id, round((-400 * ln(1 - random()))::numeric, 2) AS total_spent, 'bronze' AS tier
    FROM generate_series(1, 1000000) AS id;
ALTER TABLE customer ADD PRIMARY KEY (id);
VACUUM ANALYZE customer;

CREATE TABLE tier_change (id int, tier text, day date);

CREATE FUNCTION tier_for(spent numeric, gold numeric) RETURNS text IMMUTABLE
    RETURN CASE WHEN spent >= gold THEN 'gold' WHEN spent >= gold / 2 THEN 'silver' ELSE 'bronze' END;

-- Prints stride.progress twice a second, until the execution ends or has come that far.
CREATE PROCEDURE show_progress(execution bigint, until_percent numeric DEFAULT 'Infinity') LANGUAGE plpgsql AS $$
DECLARE
    step stride.progress;
BEGIN
    WHILE (SELECT ended_at IS NULL FROM stride.job_executions WHERE id = execution) LOOP
        PERFORM pg_sleep(0.5);
        SELECT * INTO step FROM stride.progress WHERE job_execution_id = execution;
        IF step.percent IS NOT NULL THEN
            RAISE INFO '% % % %%, % rows a second', step.step_name, step.bar, step.percent, step.rows_per_second;
        END IF;
        EXIT WHEN step.percent >= until_percent;
        COMMIT;
    END LOOP;
END $$;
