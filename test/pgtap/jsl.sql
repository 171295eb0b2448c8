-- Jobs from Jakarta Batch job XML.
\i lib/trace.sql
SELECT no_plan();

CREATE TABLE source (id int PRIMARY KEY);
INSERT INTO source SELECT generate_series(1, 10);
CREATE TABLE target (id int CHECK (id <> 4), label text);

CREATE FUNCTION artifacts() RETURNS jsonb RETURN jsonb_build_object(
	'mark', 'SELECT mark(#{label})', 'answer', 'SELECT #{label}',
	'reader', stride.paging_reader('SELECT id FROM source WHERE id BETWEEN #{low}::int AND #{high}::int', 'id'),
	'all', 'TABLE source ORDER BY id', 'label', 'SELECT item.id, #{label} AS label',
	'writer', stride.table_writer('#{table}'), 'chunks', 'SELECT mark(max(id)::text) FROM items', 'even', 'item.id % 5 = 0',
	'export', stride.csv_writer('#{file}'), 'halves', 'SELECT * FROM (VALUES (1, 2), (9, 10)) v (low, high)',
	'listener', '{"before_job": "SELECT mark(#{label})", "after_job": "SELECT mark(event.exit_code)", "on_abandon": "SELECT mark(#{label})"}'::jsonb,
	'collect', $$SELECT stride.context_set('seen', #{label})$$, 'analyze', 'SELECT mark(lower(event.status))',
	'merge', $$SELECT mark(string_agg(p.context ->> 'seen', '+' ORDER BY number))
			   FROM stride.partition_executions p JOIN stride.job_executions e ON e.id = p.job_execution_id
			   WHERE e.instance_id = (SELECT instance_id FROM stride.job_executions WHERE id = event.job_execution_id)
				 AND p.step_name = event.step_name AND p.status = 'COMPLETED'$$,
	'com.example.Invalid', 'check_violation', 'com.example.Busy', '["55P03", "53"]'::jsonb);
CREATE FUNCTION job(body text) RETURNS text
RETURN ' <?xml version="1.0" encoding="UTF-8"?><job id="j" xmlns="https://jakarta.ee/xml/ns/jakartaee" version="2.0"
	xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="a b"><!-- a comment -->' || body || '</job>';
CREATE FUNCTION labelled(label text) RETURNS text
RETURN format('<properties><property name="label" value="%s"/></properties>', label);
CREATE FUNCTION batchlet(id text, attributes text DEFAULT '', rules text DEFAULT '') RETURNS text
RETURN format('<step id="%s" %s><batchlet ref="mark">%s</batchlet>%s</step>', id, attributes, labelled(id), rules);
CREATE FUNCTION launch(body text, params jsonb DEFAULT '{}', broken text[] DEFAULT '{}') RETURNS bigint LANGUAGE sql AS $$
	CALL reset(broken);
	SELECT stride.drop_job('j', if_exists => true);
	SELECT stride.define_job_from_jsl(job(body), artifacts());
	SELECT stride.start_job('j', params);
$$;

SELECT launch(batchlet('a', 'next="c"') || batchlet('b') || batchlet('c', 'next="b"')) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a c b', 'steps follow "next", and one without it ends the job');
SELECT is((SELECT search_path FROM stride.jobs), current_setting('search_path'), 'the job has the caller''s search_path');

SELECT launch(batchlet('a', '', '<next on="*" to="b"/>') || batchlet('b'), broken => '{a}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: b', 'on="*" matches a failure');
SELECT launch(batchlet('a', 'next="b"') || batchlet('b'), broken => '{a}') AS id \gset
SELECT is(outcome(:id), 'FAILED', 'the "next" attribute does not');
SELECT launch('<flow id="f">' || batchlet('a') || '<next on="F*" to="b"/></flow>' || batchlet('b'), broken => '{a}') AS id \gset
SELECT is(outcome(:id), 'FAILED', 'nor does a transition of the flow');
SELECT launch(batchlet('a', 'next="b"', '<stop on="*"/>') || batchlet('c') || batchlet('b', 'next="c"'), broken => '{a}') AS id \gset
SELECT is(outcome(:id), 'STOPPED');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'STOPPED: a', 'a stop on a failure retries the step');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a b c', 'and otherwise goes on by "next"');

SELECT batchlet('a', 'next="d"') || '<decision id="d" ref="answer">' || labelled($$#{jobParameters['way']}?:on;$$) ||
	'<end on="end" exit-status="EARLY"/><fail on="fail" exit-status="BAD"/><stop on="stop" restart="z"/><next on="o?" to="f"/></decision>
	 <flow id="f" next="s"><flow id="g">' || batchlet('b') || '<next on="COMPLETED" to="c"/></flow>' || batchlet('c') || '</flow>
	 <split id="s" next="z"><flow id="l">' || batchlet('l1', 'next="l2"') || batchlet('l2') || '</flow>
		<flow id="r">' || batchlet('r1') || '</flow></split>' || batchlet('z') AS branching \gset
SELECT launch(:'branching') AS id \gset
SELECT is(outcome(:id, sorted => true), 'COMPLETED: a b c l1 l2 r1 z', 'decisions, nested flows and splits');
SELECT launch(:'branching', '{"way": "end"}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a');
SELECT is((execution(:id)).exit_code, 'EARLY');
SELECT launch(:'branching', '{"way": "fail"}') AS id \gset
SELECT is(outcome(:id), 'FAILED: a');
SELECT is((execution(:id)).exit_code, 'BAD');
SELECT launch(:'branching', '{"way": "stop"}') AS id \gset
SELECT is(outcome(:id), 'STOPPED: a');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a z');

SELECT $$<properties><property name="table" value="target"/><property name="low" value="1"/><property name="size" value="3"/></properties>
	<listeners><listener ref="listener">$$ || labelled('begin') || $$</listener></listeners>
	<step id="load" start-limit="2" allow-start-if-complete="true">
		<properties><property name="high" value="#{jobParameters['last']}?:9;"/></properties>
		<chunk item-count="#{jobParameters['size']}?:#{jobProperties['size']};" time-limit="0" retry-limit="1">
			<reader ref="reader"/>
			<processor ref="label">$$ || labelled($$#{jobProperties['table']}##{jobParameters['run.id']}$$) || $$</processor>
			<writer ref="writer"/>
			<skippable-exception-classes><include class="com.example.Invalid"/></skippable-exception-classes>
			<retryable-exception-classes><include class="com.example.Busy"/><exclude class="com.example.Invalid"/></retryable-exception-classes>
		</chunk>
		<next on="COMPLETED" to="z"/>
	</step>$$ || batchlet('z') AS loading \gset
SELECT launch(:'loading', '{"run.id": "7"}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: begin z COMPLETED WITH SKIPS', 'a step with skips counts as COMPLETED');
SELECT is(ARRAY[read_count, write_count, write_skip_count, commit_count], '{9,8,1,3}', 'limits and defaults') FROM attempt(:id, 'load');
SELECT is((SELECT array_agg(DISTINCT label) FROM target), '{target#7}', 'properties and parameters');
SELECT ok(definition #> '{steps,0}' @> '{"start_limit": "2", "allow_start_if_complete": "true", "retry": ["55P03", "53", "!check_violation"]}')
FROM stride.jobs;
SELECT stride.start_job('j', '{"size": "5", "last": "10"}') AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT is(ARRAY[read_count, commit_count], '{10,2}', 'a limit comes from a parameter of the launch') FROM attempt(:id, 'load');
SELECT throws_like($$SELECT stride.start_job('j', '{"size": "0"}')$$, 'step "load": chunk_size must be between%');
SELECT throws_ok(format('SELECT stride.define_job_from_jsl(%L::xml, artifacts(), %L)', ltrim(job(:'loading')), 'size int'), '42P02', NULL,
	'declared parameters must be complete');

SELECT launch('<step id="s"><chunk checkpoint-policy="custom" item-count="1"><reader ref="all"/><writer ref="chunks"/>
	<checkpoint-algorithm ref="even"/></chunk></step>') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: 5 10', 'a checkpoint algorithm, and plain SQL as artifacts');

SELECT $$<step id="s"><chunk><reader ref="reader"><properties><property name="low" value="#{partitionPlan['low']}"/>
	<property name="high" value="#{partitionPlan['high']}"/></properties></reader><writer ref="chunks"/></chunk><partition>%s</partition></step>$$ AS parts \gset
SELECT launch(format(:'parts', '<plan partitions="2" threads="1">
	<properties partition="1"><property name="high" value="7"/><property name="low" value="4"/></properties>
	<properties partition="0"><property name="low" value="1"/><property name="high" value="3"/></properties></plan>')) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: 3 7', 'a partition plan');
SELECT launch(format(:'parts', '<mapper ref="halves"/>')) AS id \gset
SELECT is(outcome(:id, true), 'COMPLETED: 10 2', 'a partition mapper');

SELECT launch(batchlet('a') || batchlet('b')) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a', 'a step that nothing leads to does not run');

SELECT launch(batchlet('a', '', '<stop on="COMPLETED"/>') || batchlet('b')) AS id \gset
SELECT is(outcome(:id), 'STOPPED: a');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a', 'not even after a stop');

SELECT launch(batchlet('a', '', '<partition><plan partitions="3"/></partition>')) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a a a', 'a batchlet runs once for each partition');
SELECT format($$<step id="s">%s<batchlet ref="mark"/><partition><plan partitions="2" threads="1">
	<properties partition="0"><property name="part" value="x"/></properties>
	<properties partition="1"><property name="part" value="y"/></properties></plan>
	<collector ref="collect"/><analyzer ref="analyze"/><reducer ref="merge"/></partition></step>$$,
	labelled($$#{partitionPlan['part']}$$)) AS reducing \gset
SELECT launch(:'reducing', broken => '{y}') AS id \gset
SELECT is(outcome(:id), 'FAILED: x failed', 'the analyzer hears of a failure, and the reducer does not');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: y completed x+y', 'a restart runs the partition that failed, and reduces what both collected');

SELECT launch($$<step id="s"><chunk><reader ref="all"/><writer ref="export"><properties><property name="file" value="$$ || :'scratch' ||
	$$/#{jobParameters['file']}?:jsl.csv;"/></properties></writer></chunk></step>$$) AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT alike(pg_read_file(:'scratch' || '/jsl.csv'), E'id\n1\n2\n%', 'a path with a parameter');

SELECT launch('<step id="s"><batchlet ref="mark">' || labelled($x$é'); DROP TABLE source; -- $$ \x41 &lt;&amp;&quot; %s #{jobParameters['p']}$x$) ||
	'</batchlet></step>', $${"p": "' #{label}"}$$) AS id \gset
SELECT is(outcome(:id), $x$COMPLETED: é'); DROP TABLE source; -- $$ \x41 <&" %s ' #{label}$x$, 'values stay text');

SELECT throws_like(format('SELECT stride.define_job_from_jsl(%L, artifacts())', document), message) FROM (VALUES
	(job(format(:'parts', '<mapper ref="halves"/><batchlet ref="r"/>')), 'element <batchlet ref="r"> is not supported within <partition>'),
	(job(format(:'parts', '<reducer ref="merge"/>')), 'element <partition> must have either a <plan> or a <mapper>'),
	(job(format(:'parts', '<plan partitions="2"/>')), 'element <plan> must have one list%'),
	(job(batchlet('a', 'parent="b"')), 'element <step id="a"> has unsupported attribute "parent"'),
	(job('<step/>'), 'element <step> must have attribute "id"'),
	(job('<step id="a"/>'), 'element <step id="a"> must have either%'),
	(job(batchlet('a', '', '<batchlet ref="mark"/>')), '%has more than one <batchlet>'),
	(job('<step id="a"><batchlet ref="absent"/></step>'), 'element <batchlet ref="absent"> has no artifact'),
	(job('<step id="a"><batchlet ref="mark"/></step>'), '%has no property "label"%'),
	(job('<step id="a"><chunk><reader ref="all"/></chunk></step>'), 'element <chunk> must have a <writer>'),
	(job(batchlet('a', $$next="#{jobParameters['x']}"$$)), '%cannot take "next" from a parameter'),
	(job(batchlet('a', $$next="#{systemProperties['x']}"$$)), '%has unsupported substitution%'),
	(job(batchlet('a', 'next="#{oops"')), '%has unsupported substitution%'),
	(job(batchlet('a', 'next="b"')), '%"b", which is not in the same <job>'),
	(job('<flow id="f">' || batchlet('a', 'next="b"') || '</flow>' || batchlet('b')), '%"b", which is not in the same <flow>'),
	(job(batchlet('a', '', '<next on="*" to="b"/>') || '<flow id="f">' || batchlet('b') || '</flow>'), '%not in the same <job>'),
	(job('<flow id="a">' || batchlet('a') || '</flow>'), '%has the id of another'),
	(job('<split id="s"><flow id="f">' || batchlet('a', '', '<end on="X"/>') || '</flow></split>'), 'element <end on="X"> cannot end the job%'),
	(job(replace(:'loading', 'com.example.Busy', 'Unknown')), 'element <include class="Unknown"> has no artifact'),
	(job(''), 'element <job id="j"> has no steps'),
	('<beans/>', 'element <beans> is not a job'),
	('no XML', 'jsl must be an XML document%')) bad (document, message);

CREATE PROCEDURE define_divider(skip_limit int) LANGUAGE sql AS $$
	SELECT stride.define_job_from_jsl(
		format('<job id="divider"><step id="s"><chunk item-count="#{jobParameters[''size'']}" skip-limit="%s">
				<reader ref="r"/><processor ref="p"/><writer ref="w"/></chunk></step></job>', skip_limit),
		'{"r": "SELECT 0 AS n", "p": "SELECT 1 / item.n AS n", "w": "SELECT FROM items"}')
$$;
CALL define_divider(1);
SELECT stride.start_job('divider', '{"size": 5}') AS id \gset
SELECT final_status(:id) \gset
CALL define_divider(0);
SELECT stride.replay_skipped(:id) AS id \gset
SELECT is(final_status(:id), 'COMPLETED', 'a replay has no skip limit, also where options come from parameters');

SELECT * FROM finish();
