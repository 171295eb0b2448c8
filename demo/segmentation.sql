-- Sorts a million customers into tiers, stops the job half way, and restarts it.
-- Run it with "make demo".

\set ON_ERROR_STOP on
\pset footer off
\i setup.sql

\echo
\echo 'The job: read customers, work out their tier, store and log those that changed.'
\echo
\set ECHO queries
SELECT stride.define_job('segment_customers',
  params => 'run_date date, gold numeric DEFAULT 1000',
  steps  => ARRAY[
    stride.tasklet('clear', 'DELETE FROM tier_change WHERE day = params.run_date'),
    stride.chunk('retier',
      reader    => stride.paging_reader('SELECT id, total_spent, tier FROM customer', key => 'id'),
      processor => $$SELECT item.id, t AS tier, params.run_date AS day
                     FROM tier_for(item.total_spent, params.gold) t WHERE t <> item.tier$$,
      writer    => stride.composite_writer(
                     stride.sql_writer('UPDATE customer c SET tier = i.tier FROM items i WHERE c.id = i.id'),
                     stride.table_writer('tier_change')),
      max_rows_per_second => 200000)]) \gset
SELECT stride.start_job('segment_customers', '{"run_date": "2027-01-02"}') AS first \gset
\set ECHO none
CALL show_progress(:first, until_percent => 50);

\echo
\echo 'Half way. Stop it: the chunk in flight commits, together with its checkpoint.'
\echo
\set ECHO queries
SELECT stride.stop_job(:first) \gset
\set ECHO none
CALL show_progress(:first);

\echo
\echo 'Restart it: the finished step is passed over, and the other carries on.'
\echo
\set ECHO queries
SELECT stride.restart_job(:first) AS second \gset
\set ECHO none
CALL show_progress(:second);

\echo
\set ECHO queries
SELECT id, job_name, instance_id, status, params, ended_at - started_at AS took
FROM stride.job_executions ORDER BY id;
SELECT job_execution_id, step_name, status, read_count, write_count, filter_count, commit_count
FROM stride.step_executions ORDER BY id;
\set ECHO none

\echo 'Every customer is in the right tier, and each change was logged once:'
\echo
SELECT c.tier, count(*) AS customers, count(*) FILTER (WHERE c.tier <> due) AS in_wrong_tier,
       count(log.id) AS changed, count(*) FILTER (WHERE log.times > 1) AS logged_twice
FROM customer c
     CROSS JOIN tier_for(c.total_spent, 1000) AS due
     LEFT JOIN (SELECT id, count(*) AS times FROM tier_change GROUP BY id) AS log USING (id)
GROUP BY c.tier ORDER BY customers DESC;
