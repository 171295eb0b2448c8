-- # Recipes
--
-- Each recipe runs in the test suite, and the output below is what it printed. The sample rows come from
-- [sql/recipes.sql](../sql/recipes.sql), from which this page is made. Of an error, only the first line is shown.
\set ECHO none
\set VERBOSITY terse
\pset footer off
SET client_min_messages = warning;
SET DateStyle = ISO;
\set directory /tmp
\getenv directory STRIDE_SCRATCH
\set ECHO all
--
-- ## Backfill a column
--
-- `run_dml` runs the statement in short transactions. After a failure, send the same statement again and it goes on
-- where it was.
CREATE TABLE orders (id bigint PRIMARY KEY, total numeric NOT NULL, total_cents integer);
\set ECHO none
INSERT INTO orders SELECT id, CASE id WHEN 7500 THEN 99999999 ELSE id % 500 END FROM generate_series(1, 10000) id;
\set ECHO all
CALL stride.run_dml('UPDATE orders SET total_cents = total * 100', chunk_size => 1000);
SELECT substring(error_context FROM 'item [^\n]*') AS culprit FROM stride.job_executions;
UPDATE orders SET total = 99.99 WHERE id = 7500;
CALL stride.run_dml('UPDATE orders SET total_cents = total * 100', chunk_size => 1000);
SELECT status, write_count, commit_count FROM stride.step_executions ORDER BY id;
--
-- ## Purge in a nightly window
--
-- `stop_at` stops the job when its window closes, however long it waited in the queue, and `start_next` goes on with it
-- the next night. The cut-off is fixed when the instance is first launched.
CREATE TABLE event (id bigint PRIMARY KEY, at timestamptz NOT NULL);
\set ECHO none
INSERT INTO event SELECT id, now() - CASE WHEN id <= 4000 THEN interval '1 year' ELSE '1 day' END FROM generate_series(1, 5000) id;
\set ECHO all
SELECT stride.define_job('purge_events', steps => ARRAY[
  stride.dml('purge', $$DELETE FROM event WHERE at < now() - interval '90 days'$$,
             max_rows_per_second => 500, max_replica_lag => '10 seconds')]);
-- To purge from one to five o'clock each night, have pg_cron run
-- `SELECT stride.start_next('purge_events', stop_at => current_date + time '05:00')` on the schedule `0 1 * * *`.
-- Here the window is one second long, so that it can be seen to close:
CALL stride.run_job('purge_events', next => true, stop_at => now() + interval '1 second');
-- Here is the next night, with the throttle lifted for that run:
SELECT stride.tune(stride.start_next('purge_events'), max_rows_per_second => 0);
\set ECHO none
CALL stride.wait('purge_events');
SELECT setval('stride.job_execution_id_seq', 100) \gset
\set ECHO all
-- Once it has ended:
SELECT status, (SELECT count(*) FROM event) AS events_left FROM stride.job_instances WHERE job_name = 'purge_events';
--
-- ## Archive parents with their children
--
-- One chunk copies the children, copies the parents and deletes both, in one transaction. The step locks the parents
-- that it will delete, so no child can be added between the copy and the delete.
CREATE TABLE invoice (id bigint PRIMARY KEY, issued date NOT NULL);
CREATE TABLE invoice_line (invoice_id bigint NOT NULL REFERENCES invoice ON DELETE CASCADE, amount numeric);
CREATE INDEX ON invoice_line (invoice_id);
CREATE TABLE old_invoice (LIKE invoice);
CREATE TABLE old_invoice_line (LIKE invoice_line);
\set ECHO none
INSERT INTO invoice SELECT id, date '2019-12-31' + id FROM generate_series(1, 1000) id;
INSERT INTO invoice_line SELECT id, n FROM invoice, generate_series(1, 3) n;
\set ECHO all
SELECT stride.define_job('archive_invoices', params => 'before date', steps => ARRAY[
  stride.chunk('move',
    reader => stride.paging_reader('SELECT * FROM invoice WHERE issued < params.before', key => 'id'),
    writer => stride.composite_writer(
      stride.table_writer('old_invoice'),
      stride.sql_writer('INSERT INTO old_invoice_line SELECT l.* FROM invoice_line l JOIN items i ON i.id = l.invoice_id'),
      stride.sql_writer('DELETE FROM invoice USING items WHERE invoice.id = items.id')))]);
CALL stride.run_job('archive_invoices', '{"before": "2021-01-01"}');
SELECT (SELECT count(*) FROM old_invoice) AS archived, (SELECT count(*) FROM old_invoice_line) AS archived_lines,
       (SELECT count(*) FROM invoice) AS kept, (SELECT count(*) FROM invoice_line) AS kept_lines;
--
-- ## Load a dirty CSV file
--
-- Up to `skip_limit` bad lines are set aside, each with its reason. `:'file'` is a psql variable that holds the path of
-- this file on the server.
\set ECHO none
\set file :directory '/pg_stride_recipe.csv'
COPY (SELECT unnest(ARRAY['id,country,amount', '1,DE,10.50', '2,FR,ten', '3,NO,30.00', '4,DE', '5,FR,-1', '6,DE,60.00'])) TO :'file';
\set ECHO all
SELECT rtrim(pg_read_file(:'file'), E'\n') AS file;
CREATE TABLE country (code text PRIMARY KEY);
INSERT INTO country VALUES ('DE'), ('FR');
CREATE TABLE payment (id int PRIMARY KEY, country text REFERENCES country, amount numeric CHECK (amount > 0));
CALL stride.run_load('payment', :'file', skip_limit => 10, name => 'load_payments');
SELECT line_number, raw_line, phase, message FROM stride.skipped_items WHERE job_name = 'load_payments' ORDER BY 1;
-- Mend the cause or the line, or dismiss it. `replay_skipped` then tries the remaining items again:
INSERT INTO country VALUES ('NO');
SELECT stride.amend_skipped(id, '2,FR,10') FROM stride.skipped_items WHERE raw_line = '2,FR,ten';
SELECT stride.dismiss_skipped(id) FROM stride.skipped_items WHERE raw_line = '4,DE';
SELECT stride.replay_skipped(last_execution_id) AS id FROM stride.job_instances WHERE job_name = 'load_payments' \gset
CALL stride.wait(:id);
SELECT * FROM payment ORDER BY id;
--
-- ## Keep a rollup up to date
--
-- With `incremental`, each run reads only the rows that earlier runs have not, however late they commit. See
-- [Recurring work](recurring.md).
CREATE TABLE page_view (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, page text NOT NULL);
CREATE TABLE page_total (page text PRIMARY KEY, views bigint NOT NULL);
SELECT stride.define_job('count_views', ARRAY[
  stride.chunk('add',
    reader => stride.paging_reader('SELECT id, page FROM page_view', key => 'id', incremental => true),
    writer => stride.sql_writer('
      INSERT INTO page_total SELECT page, count(*) FROM items GROUP BY page ORDER BY page
      ON CONFLICT (page) DO UPDATE SET views = page_total.views + excluded.views'))]);
INSERT INTO page_view (page) VALUES ('/'), ('/prices'), ('/');
CALL stride.run_job('count_views', next => true);
INSERT INTO page_view (page) VALUES ('/');
CALL stride.run_job('count_views', next => true);
SELECT * FROM page_total ORDER BY page;
SELECT step_name, value FROM stride.marks WHERE job_name = 'count_views';
-- To run it every minute, use pg_cron: `SELECT cron.schedule('* * * * *', $$SELECT stride.start_next('count_views')$$)`.
--
-- ## Load files as they arrive
--
-- With `incremental`, each run loads the files that earlier runs have not, and leaves one that is still being written.
-- `:'inbox'` holds a pattern such as `/srv/in/*.csv`. At first there is one file, whose name ends in `north.csv`.
\set ECHO none
\set inbox :directory '/pg_stride_inbox_*.csv'
\set north :directory '/pg_stride_inbox_north.csv'
\set east :directory '/pg_stride_inbox_east.csv'
COPY (SELECT 'north' AS shop, 10 AS amount) TO :'north' (FORMAT csv, HEADER);
SELECT format('COPY (SELECT WHERE false) TO PROGRAM %L', format('rm -f "%s"', :'east')) \gexec
\set ECHO all
CREATE TABLE takings (shop text, amount numeric);
SELECT stride.define_job('inbox', ARRAY[
  stride.chunk('load',
    reader => stride.csv_reader(:'inbox', columns => 'LIKE takings', incremental => true),
    writer => stride.table_writer('takings'),
    skip_limit => 100)]);
CALL stride.run_job('inbox', next => true);
-- Another arrives, whose name sorts before it:
\set ECHO none
COPY (SELECT 'east' AS shop, 20 AS amount) TO :'east' (FORMAT csv, HEADER);
\set ECHO all
CALL stride.run_job('inbox', next => true);
CALL stride.run_job('inbox', next => true);
TABLE takings;
-- To look every minute, use pg_cron: `SELECT cron.schedule('* * * * *', $$SELECT stride.start_next('inbox')$$)`.
--
-- ## Reconcile once for each business date
--
-- The date identifies the instance, so a date that has completed cannot run twice, and the validator refuses
-- weekends. A decider stops the job for review when there are breaks; `restart_job` is the approval.
CREATE TABLE ledger (day date, ref int, amount numeric);
CREATE TABLE bank (LIKE ledger);
CREATE TABLE break (day date, ref int, ours numeric, theirs numeric);
CREATE TABLE closed_day (day date);
\set ECHO none
INSERT INTO ledger SELECT '2027-01-04', ref, 10 * ref FROM generate_series(1, 1000) ref;
INSERT INTO bank SELECT day, ref, amount + (ref = 17)::int FROM ledger WHERE ref <> 400;
\set ECHO all
SELECT stride.define_job('reconcile', params => 'day date', validator => 'extract(isodow FROM params.day) < 6',
  steps => ARRAY[
    stride.chunk('match',
      reader => stride.cursor_reader($$
        SELECT day, ref, l.amount AS ours, b.amount AS theirs
        FROM (SELECT * FROM ledger WHERE day = params.day) l
        FULL JOIN (SELECT * FROM bank WHERE day = params.day) b USING (day, ref)$$, key => 'ref'),
      processor => 'SELECT item.* WHERE item.ours IS DISTINCT FROM item.theirs',
      writer => stride.table_writer('break')),
    stride.decider('any_breaks', 'EXISTS (SELECT FROM break WHERE day = params.day)'),
    stride.tasklet('close', 'INSERT INTO closed_day VALUES (params.day)')],
  transitions => ARRAY[stride.transition('any_breaks', 'true', outcome => 'stop', exit_code => 'REVIEW')]);
CALL stride.run_job('reconcile', '{"day": "2027-01-04"}');
SELECT * FROM break ORDER BY ref;
SELECT stride.restart_job(last_execution_id) AS id FROM stride.job_instances WHERE job_name = 'reconcile' \gset
CALL stride.wait(:id);
SELECT status, exit_code FROM stride.job_executions WHERE job_name = 'reconcile' ORDER BY id;
CALL stride.run_job('reconcile', '{"day": "2027-01-04"}');
--
-- ## Post month-end interest, never twice
--
-- Adding to a balance is not idempotent. It need not be: postings, balances and the checkpoint commit together, and the
-- month identifies the instance. The validator takes only the first of a month, since another day would be another
-- instance. Here the first run fails half way, on an account without a rate.
CREATE TABLE account (id int PRIMARY KEY, balance numeric NOT NULL, rate numeric);
CREATE TABLE posting (account_id int, month date, amount numeric NOT NULL);
\set ECHO none
INSERT INTO account SELECT id, 1000, CASE WHEN id <> 650 THEN 0.06 END FROM generate_series(1, 1000) id;
\set ECHO all
SELECT stride.define_job('interest', params => 'month date', validator => 'extract(day FROM params.month) = 1',
  steps => ARRAY[
    stride.chunk('post', chunk_size => 100,
      reader => stride.paging_reader('SELECT id, balance, rate FROM account', key => 'id'),
      processor => 'SELECT item.id AS account_id, params.month, round(item.balance * item.rate / 12, 2) AS amount',
      writer => stride.composite_writer(
        stride.table_writer('posting'),
        stride.sql_writer('UPDATE account a SET balance = balance + i.amount FROM items i WHERE a.id = i.account_id')))]);
CALL stride.run_job('interest', '{"month": "2027-01-01"}');
SELECT balance, count(*) FROM account GROUP BY 1 ORDER BY 1;
UPDATE account SET rate = 0.06 WHERE rate IS NULL;
CALL stride.run_job('interest', '{"month": "2027-01-01"}');
CALL stride.run_job('interest', '{"month": "2027-01-01"}');
SELECT balance, count(*) AS postings FROM account JOIN posting ON account_id = id GROUP BY 1;
--
-- ## Drive the work from a query of keys
--
-- The reader gives only keys, and the processor looks up the rest. It is written for one item and runs once for a whole
-- chunk, so there is no query for each key. With `materialize`, the keys are chosen once, even across a restart.
-- To call a function of your own for each key instead, use `stride.sql_writer('SELECT settle(trader) FROM items')`.
CREATE TABLE trade (id bigint PRIMARY KEY, trader int NOT NULL, quantity int NOT NULL);
CREATE INDEX ON trade (trader);
CREATE TABLE position_report (trader int PRIMARY KEY, trades bigint, net bigint);
\set ECHO none
INSERT INTO trade SELECT id, id % 100, id % 7 - 3 + 500 * (id % 1700 = 0 OR id = 42 OR id = 4077)::int FROM generate_series(1, 5000) id;
\set ECHO all
SELECT stride.define_job('report_positions', steps => ARRAY[
  stride.chunk('report',
    reader => stride.cursor_reader('SELECT DISTINCT trader FROM trade WHERE quantity > 100',
                                   key => 'trader', materialize => true),
    processor => 'SELECT item.trader, count(*) AS trades, sum(quantity) AS net FROM trade WHERE trader = item.trader',
    writer => stride.table_writer('position_report'))]);
CALL stride.run_job('report_positions');
SELECT * FROM position_report ORDER BY trader;
--
-- ## Segment customers, with a preview
--
-- [`dry_run`](dry-run.md) runs one chunk and rolls it back, which shows what a new threshold would do.
CREATE TABLE customer (id int PRIMARY KEY, total_spent numeric NOT NULL, tier text NOT NULL DEFAULT 'bronze');
CREATE TABLE tier_change (id int, tier text, day date);
CREATE FUNCTION tier_for(spent numeric, gold numeric) RETURNS text IMMUTABLE
  RETURN CASE WHEN spent >= gold THEN 'gold' WHEN spent >= gold / 2 THEN 'silver' ELSE 'bronze' END;
\set ECHO none
INSERT INTO customer SELECT id, id * 250 % 1250 FROM generate_series(1, 5000) id;
ANALYZE customer;
\set ECHO all
SELECT stride.define_job('segment_customers', params => 'run_date date, gold numeric DEFAULT 1000', steps => ARRAY[
  stride.chunk('retier', chunk_size => 1000,
    reader => stride.paging_reader('SELECT id, total_spent, tier FROM customer', key => 'id'),
    processor => $$SELECT item.id, t AS tier, params.run_date AS day
                   FROM tier_for(item.total_spent, params.gold) t WHERE t <> item.tier$$,
    writer => stride.composite_writer(
      stride.sql_writer('UPDATE customer c SET tier = i.tier FROM items i WHERE c.id = i.id'),
      stride.table_writer('tier_change')))]);
SELECT read_count, write_count, projected_rows, sample -> 0 AS first_change
FROM stride.dry_run('segment_customers', '{"run_date": "2027-01-02", "gold": 500}');
CALL stride.run_job('segment_customers', '{"run_date": "2027-01-02", "gold": 500}');
SELECT tier, count(*) AS customers, count(day) AS changed
FROM customer LEFT JOIN tier_change USING (id, tier) GROUP BY 1 ORDER BY 1;
--
-- ## Bill every day, after three days of downtime
--
-- Have pg_cron run `SELECT stride.catch_up('bill', 'day', '2027-01-01', current_date - 1)` each night. It runs every day
-- that is missing, in order. Here the days are written out. The first two have run as usual:
CREATE TABLE usage (day date, amount numeric);
CREATE TABLE bill (number serial, day date, total numeric CHECK (total > 0));
\set ECHO none
INSERT INTO usage SELECT date '2026-12-31' + d, CASE d WHEN 5 THEN -50 ELSE 10 * d END FROM generate_series(1, 6) d;
\set ECHO all
SELECT stride.define_job('bill', params => 'day date', steps => ARRAY[
  stride.tasklet('bill', 'INSERT INTO bill (day, total) SELECT day, sum(amount) FROM usage WHERE day = params.day GROUP BY day')]);
CALL stride.wait(stride.catch_up('bill', 'day', '2027-01-01', '2027-01-02'));
-- Then the server is down for three nights. The next call has four days to do, and stops at one that fails:
CALL stride.wait(stride.catch_up('bill', 'day', '2027-01-01', '2027-01-06'));
SELECT params, status FROM stride.job_instances WHERE job_name = 'bill' ORDER BY id;
-- Once the cause is mended, the same call goes on from there:
UPDATE usage SET amount = 50 WHERE amount < 0;
CALL stride.wait(stride.catch_up('bill', 'day', '2027-01-01', '2027-01-06'));
SELECT day, total FROM bill ORDER BY number;
