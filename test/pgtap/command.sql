SELECT no_plan();

-- Runs a job of one command, and leaves its step in the view "last".
CREATE PROCEDURE run(step jsonb, value text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
	name text := gen_random_uuid();
	execution bigint;
BEGIN
	PERFORM stride.define_job(name, ARRAY[step], params => 'value text');
	execution := stride.start_job(name, jsonb_build_object('value', value));
	COMMIT;
	PERFORM final_status(execution);
END $$;
CREATE VIEW last AS
SELECT *, context ->> 'stdout' AS stdout, context ->> 'stderr' AS stderr
FROM stride.step_executions ORDER BY id DESC LIMIT 1;
CREATE FUNCTION shell(script text) RETURNS text[] RETURN ARRAY['sh', '-c', script];

CALL run(stride.command('c', shell('echo out; echo err >&2; cat')));
SELECT is((status, exit_code, context), ('COMPLETED'::text, 'COMPLETED'::text,
		  '{"stdout": "out\n", "stderr": "err\n", "exit_status": 0}'::jsonb),
		  'a command completes, with its output and no input') FROM last;

CALL run(stride.command('c', ARRAY['printf', '[%s]', 'a {value}', '{{value}}', '']), '$(x); `y` * ''{value}"');
SELECT is(stdout, '[a $(x); `y` * ''{value}"][{value}][]', 'a parameter stays text, inside its argument') FROM last;

-- What the program inherits
CALL run(stride.command('c', ARRAY['env'], env => '{"A": "is {value}", "N": 1}'), 'set');
SELECT is(stdout, E'PATH=/usr/local/bin:/usr/bin:/bin\nA=is set\nN=1\n', 'the environment is PATH and env') FROM last;
CALL run(stride.command('c', shell('echo "${PGDATA:+set} ${PGPORT:-unset}"'), env => '{"PGPORT": null}', inherit_env => true));
SELECT is(stdout, E'set unset\n', 'or, if asked, the server''s less what is null') FROM last;
CALL run(stride.command('c', ARRAY['ls', '/dev/fd']));
SELECT is(stdout, E'0\n1\n2\n3\n', 'only the standard files are open, and the directory being listed') FROM last;
CALL run(stride.command('c', shell('kill -s PIPE $$; echo ignored')));
SELECT is(error_message, 'program "sh" was ended by signal 13: Broken pipe',
		  'a signal that the server ignores has its usual effect') FROM last;
CALL run(stride.command('c', ARRAY['grep', '^SigBlk', '/proc/self/status']));
SELECT matches(stdout, '^SigBlk:\s+0+\n$', 'no signal is blocked') FROM last WHERE version() ~ 'linux';
CALL run(stride.command('c', ARRAY['pwd']));
SELECT is(stdout, E'/\n', 'it does not run in the data directory') FROM last;
CALL run(stride.command('c', ARRAY['pwd'], working_dir => '/usr/{value}'), 'share');
SELECT is(stdout, E'/usr/share\n', 'working_dir takes parameters') FROM last;

-- Output
CALL run(stride.command('c', shell('seq 300000; seq 300000 >&2')));
SELECT ok(length(stdout) = 65536 AND stdout LIKE E'%\n300000\n' AND stderr = stdout, 'the end of long output is kept') FROM last;
CALL run(stride.command('c', ARRAY['printf', 'é\377\000z']));
SELECT is(stdout, 'é??z', 'bytes that are not text are marked') FROM last;

-- Exit codes and failures
CALL run(stride.command('c', shell('exit 3'), exit_codes => '{"3": "NO DATA"}'));
SELECT is(status || ', ' || exit_code, 'COMPLETED, NO DATA', 'a listed status gives the exit code') FROM last;
CALL run(stride.command('c', ARRAY['true'], exit_codes => '{"0": "FAILED"}'));
SELECT is(status, 'FAILED', 'which may be FAILED') FROM last;
CALL run(stride.command('c', shell('echo out of paper >&2; exit 4'), exit_codes => '{"3": "NO DATA"}'));
SELECT is(ARRAY[error_sqlstate, error_message, error_detail, context ->> 'exit_status'],
		  ARRAY['38000', 'program "sh" failed with exit status 4', 'Its output ended with: out of paper', '4'],
		  'any other status fails the step, with the output') FROM last;
CALL run(stride.command('c', ARRAY['echo hello']));
SELECT is(error_message, 'could not execute program "echo hello": No such file or directory', 'a missing program') FROM last;
CALL run(stride.command('c', ARRAY['pwd'], working_dir => '/no/such/directory'));
SELECT alike(error_message, 'could not change to working directory%', 'a missing directory') FROM last;
CALL run(stride.command('c', ARRAY['pwd'], working_dir => 'base'));
SELECT alike(error_message, '%is not an absolute path', 'a relative directory') FROM last;
CALL run(stride.command('c', ARRAY['pwd'], working_dir => :'scratch' || '/in/{value}'), '..');
SELECT alike(error_message, '%climbs out of its directory', 'a parameter cannot climb out of a directory') FROM last;
CALL run(stride.command('c', ARRAY[:'scratch' || '/bin/{value}']), '../program');
SELECT alike(error_message, '%climbs out of its directory', 'nor in the program''s path') FROM last;
CALL run(stride.command('c', ARRAY['echo', '{value}']));
SELECT is(error_sqlstate, '22004', 'a null parameter') FROM last;
CALL run(stride.command('c', shell('trap "echo cleaned up; exit" TERM; sleep 600 & wait'), timeout => '1 s'));
SELECT is(ARRAY[error_sqlstate, stdout], ARRAY['57014', E'cleaned up\n'], 'a timeout lets the program clean up') FROM last;
SELECT is(held, NULL, 'and does not hold the job') FROM stride.job_executions WHERE id = (SELECT job_execution_id FROM last);

-- The privilege
CREATE ROLE runner LOGIN;
SET ROLE runner;
CALL run(stride.command('c', ARRAY['true']));
RESET ROLE;
SELECT is(error_sqlstate, '42501', 'a role needs pg_execute_server_program') FROM last;
GRANT pg_execute_server_program TO runner;
SELECT stride.restart_job(job_execution_id) AS id FROM last \gset
SELECT is(final_status(:id), 'COMPLETED', 'when the step runs');

SELECT throws_ok(format('SELECT stride.define_job(%L, ARRAY[%L::jsonb])', 'bad', step), code, NULL, 'refused: ' || what)
FROM (VALUES (stride.command('c', '{}'), '22023', 'no program'),
			 (stride.command('c', '{echo,NULL}'), '22023', 'a null argument'),
			 (stride.command('c', ARRAY['echo', '{nope}']), '42P02', 'a parameter that the job lacks'),
			 (stride.command('c', '{true}', env => '["A=1"]'), '22023', 'env as an array'),
			 (stride.command('c', '{true}', env => '{"A=B": "1"}'), '22023', 'a variable''s name with ='),
			 (stride.command('c', '{true}', exit_codes => jsonb_build_object('1', repeat('x', 201))), '22023', 'an exit code that is too long'),
			 (stride.command('c', '{true}', exit_codes => '[0]'), '22023', 'exit_codes as an array'),
			 (stride.command('c', '{true}', exit_codes => '{"256": "X"}'), '22023', 'a status out of range'),
			 (stride.command('c', '{true}', exit_codes => '{"OK": 0}'), '22023', 'exit_codes the wrong way round'),
			 (stride.command('c', '{true}', exit_codes => '{"1": true}'), '22023', 'an exit code that is no string'))
	 AS bad (step, code, what);

SELECT * FROM finish();
