-- Spring Batch's football data: totals, and its naturally bad rows.
\if :{?data}
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE player (id text PRIMARY KEY, last_name text, first_name text, position text, born int, debut int);
CREATE TABLE game (line serial PRIMARY KEY, id text, year int, team text, week int, opponent text,
	completes int, attempts int, passing_yards int, passing_td int, interceptions int,
	rushes int, rush_yards int, receptions int, reception_yards int, total_td int);
SELECT format('COPY player FROM %L (FORMAT csv)', :'data' || '/spring-batch-samples/football/player.csv'),
	   format('COPY game (%s) FROM %L (FORMAT csv)', string_agg(attname, ', ' ORDER BY attnum),
			  :'data' || '/spring-batch-samples/football/games.csv')
FROM pg_attribute WHERE attrelid = 'game'::regclass AND attnum > 1 \gexec
ANALYZE player, game;

CREATE VIEW totals AS
SELECT id, year, count(*) AS games, sum(passing_yards) AS passing, sum(rush_yards) AS rushing, sum(total_td) AS td
FROM game GROUP BY id, year;
CREATE TABLE summary (LIKE totals, PRIMARY KEY (id, year));

CALL run(stride.chunk('sum', stride.paging_reader('TABLE totals', 'id, year'), stride.table_writer('summary')));
SELECT is(outcome(), 'COMPLETED read=5939 write=5939', 'a job writes the player-year totals');
SELECT bag_eq('TABLE summary', 'TABLE totals', 'equal to one GROUP BY');

TRUNCATE summary;
CALL run(stride.chunk('add', stride.paging_reader('TABLE game', 'line'), stride.sql_writer($$
	INSERT INTO summary AS s
	SELECT id, year, count(*), sum(passing_yards), sum(rush_yards), sum(total_td) FROM items GROUP BY id, year
	ON CONFLICT (id, year) DO UPDATE SET games = s.games + excluded.games, passing = s.passing + excluded.passing,
		rushing = s.rushing + excluded.rushing, td = s.td + excluded.td$$),
	chunk_size => 9973, listeners => '{"after_chunk": "SELECT stop_here()"}'));
CALL restart_while_stopped();
SELECT bag_eq('TABLE summary', 'TABLE totals', 'and so when they are added up chunk by chunk, across stops');

CREATE TABLE checked (LIKE game, PRIMARY KEY (id, year, week), FOREIGN KEY (id) REFERENCES player);
CREATE TABLE verdict AS
SELECT line, CASE WHEN id NOT IN (SELECT id FROM player) THEN '23503'
				  WHEN row_number() OVER (PARTITION BY id, year, week ORDER BY line) > 1 THEN '23505' END AS sqlstate
FROM game;
CALL run(stride.chunk('load', stride.paging_reader('TABLE game', 'line'), stride.table_writer('checked'), skip_limit => 1000));
SELECT is(outcome(), format('COMPLETED read=56377 write=%s write_skip=%s', count(*) - count(sqlstate), count(sqlstate)),
		  'repeated keys and games with no player are skipped') FROM verdict;
SELECT bag_eq($$SELECT (item ->> 'line')::int, sqlstate FROM skips$$, 'SELECT * FROM verdict WHERE sqlstate IS NOT NULL', 'and listed');
SELECT bag_eq('TABLE checked', 'SELECT game.* FROM game JOIN verdict USING (line) WHERE sqlstate IS NULL', 'the rest are stored');

SELECT * FROM finish();
\else
\echo 1..0 # SKIP the public test data is absent
\endif
