-- Mermaid diagrams of jobs and executions.
\i lib/trace.sql
SELECT no_plan();

CREATE TABLE target (id int CHECK (id <> 2));
SELECT stride.define_job('child', ARRAY[step('a')]);
SELECT stride.define_job('drawn', ARRAY[
		stride.chunk('load_all', stride.cursor_reader('SELECT generate_series(1, 5) AS id', 'id'), stride.table_writer('target'), skip_limit => 1),
		stride.decider('check', $$'OK'$$),
		stride.split('both', ARRAY[stride.flow(ARRAY[step('a'), step('b')]), stride.job_step('call', 'child')]),
		step('last')],
	transitions => ARRAY[stride.transition('check', 'AGAIN', 'load_all'),
		stride.transition('check', 'H?LD', outcome => 'stop', restart_at => 'last'), stride.transition('last', '*', outcome => 'end')]);
SELECT is(stride.diagram('drawn'), $$flowchart TD
  n1["load_all"]
  n2{"check"}
  subgraph n3 ["both"]
    n4["a"]
    n5["b"]
    n4 --> n5
    n6[["call"]]
  end
  n7["last"]
  n1 --> n2
  n2 -->|"AGAIN"| n1
  n2 -->|"H?LD"| t2(["stop"])
  t2 -.->|"restart"| n7
  n2 --> n3
  n3 --> n7
  n7 -->|"#42;"| t3(["end"])$$, 'a job');

CALL reset('{b}');
SELECT stride.start_job('drawn') AS failed \gset
SELECT is(final_status(:failed), 'FAILED');
CALL reset();
SELECT stride.restart_job(:failed) AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT stride.define_job('drawn', ARRAY[step('replaced')]);
SELECT alike(stride.diagram(:failed), E'%n5["b<br>FAILED"]\n    style n5 stroke:red%n7["last"]%', 'an execution, as it was');
SELECT alike(stride.diagram(:id), '%n1["load_all<br>COMPLETED: COMPLETED WITH SKIPS<br>read 5, written 4, skipped 1"]%n5["b<br>COMPLETED"]%',
	'a restart shows what it passed over');

SELECT stride.define_job('odd', ARRAY[step(E'"] <b>\n`é` _x_ %%{')]);
SELECT is(stride.diagram('odd'), E'flowchart TD\n  n1["#34;#93; #60;b#62;#10;#96;é#96; #95;x#95; #37;#37;#123;"]', 'names stay text');

CREATE ROLE stranger;
SET ROLE stranger;
SELECT throws_ok($$SELECT stride.diagram('drawn')$$, '42704', NULL, 'another role''s job is not shown');
SELECT throws_ok('SELECT stride.diagram(' || :id || ')', '42704', NULL, 'nor its execution');
RESET ROLE;

SELECT * FROM finish();
