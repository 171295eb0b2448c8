-- fixed_width_reader and jsonl_reader.
\i lib/files.sql
SELECT no_plan();

CALL load(E'\uFEFF  1Zoë  1.50\r\n\r\n002"b       \r\n  3c    1.\r\n  4d    1.505\r\n  xe    1.50',
	stride.fixed_width_reader(:'in', 'id int, name text, price numeric', widths => '{3,5,4}'));
SELECT is(outcome(), '(1,Zoë,1.50) (2,"""b",) [4: line has length 10 instead of 12] [5: line is longer than 12 characters] '
	'[6: invalid input syntax for type integer: "x"]', 'widths count characters, and a line of another length is bad');
CALL load(E'IDNAME\n 1ab\n 2\n3\n', stride.fixed_width_reader(:'in', 'id int, name text', '{2,5}', header => true));
SELECT is(outcome(), '(1,ab) (2,) [4: line has length 1 instead of 7]', 'a last text may have lost its padding');
CALL load(E' 1ab\n', stride.fixed_width_reader(:'in', 'id int, name text', '{2,5}', ragged => false));
SELECT is(outcome(), '[1: line has length 4 instead of 7]', 'unless that is ruled out');
CALL load(E'a 1\nb\n', stride.fixed_width_reader(:'in', 'name text, n int', '{2,5}', ragged => true));
SELECT is(outcome(), '(a,1) (b,)', 'ragged lines');
CALL load(E'ab-12-rest\n', stride.fixed_width_reader(:'in', 'n int, name text', '{2,2}', starts => '{4,1}'));
SELECT is(outcome(), '(12,ab)', 'starts pick parts of a line');
SELECT throws_ok($$CALL load(NULL, stride.fixed_width_reader('/x', 'a text, b text', '{1}'))$$, '22023',
	'step "load": argument "widths" must have one entry for each of the 2 columns');
SELECT throws_ok($$CALL load(NULL, stride.fixed_width_reader('/x', 'a text', '{0}'))$$, '22023');

CALL load(E'{"id": 1, "full_name": "a\\n\\u00e9"}\r\n\n{"FullName": "", "ID": "2", "x": 0}\n{"id": 3, "full_name": null}\n{"id": 4}',
	stride.jsonl_reader(:'in', 'id int, full_name text'));
SELECT is(outcome(), E'(1,"a\né") (2,"") (3,) (4,)', 'keys are matched as header names are');
CALL load(E'{"id": 1\n[1]\n{"other": 1}\n{"id": 1.5}\n{"Id": 1, "ID": 2}\n{"id": 6}\n', stride.jsonl_reader(:'in', 'id int'));
SELECT is(outcome(), '(6) [1: invalid input syntax for type json] [2: line is not a JSON object] '
	'[3: object has none of the columns as a key] [4: invalid input syntax for type integer: "1.5"] '
	'[5: object has more than one key for column "id"]', 'bad JSON lines are skipped');
CALL load(E' \r \n{"id": 2}\n{"id": 3}\n', stride.jsonl_reader(:'in', 'id int'));
SELECT is(outcome(), '(2) (3) [1: invalid input syntax for type json]', 'so is one that has only a carriage return among spaces');
CALL load(E'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n{"b": 5, "a": 6}\n{"b": 7}\n{"b": 8, "a": 9}\n{"A": 0, "A": 0}\n{"A": 0, "A": 0}\n{"b": 1, "a": 2}\n{}\n',
	stride.jsonl_reader(:'in', 'a int, b int'));
SELECT alike(outcome(), '(1,2) (3,4) (6,5) (,7) (9,8) (2,1) (,) [6: %] [7: %]', 'each line has its own keys, in its own order');
CALL load(E'{"_id": 7, "id": 1}\n{"_id": 8}\n', stride.jsonl_reader(:'in', 'id int'));
SELECT is(outcome(), '(1) [2: key "_id" may or may not be column "id"]', 'another member does not stand in for a missing one');
CALL load(NULL, stride.jsonl_reader(:'in', 'id int, _id int'));
SELECT is(outcome(), '(1,7) (,8)', 'and may have its own column');
CALL load('{"id": "1,234"}', stride.jsonl_reader(:'in', 'id int'));
SELECT alike((SELECT detail FROM last_skips), 'In column "id".%convert it in the processor.', 'no option is advised that this reader lacks');
CREATE TYPE pair AS (x int, y int);
CALL load('{"a": [1, 2], "p": {"y": 2, "x": 1}, "j": "s", "t": [true], "b": true, "n": 12345678901234567890.10}',
	stride.jsonl_reader(:'in', 'a int[], p pair, j jsonb, t text, b boolean, n numeric'));
SELECT is(outcome(), '("{1,2}","(1,2)","""s""",[true],t,12345678901234567890.10)', 'nested values and exact numbers');
CALL load(E'{"id": 1}\n[2]\n', stride.jsonl_reader(:'in', 'id int, doc json', document => 'doc'));
SELECT is(outcome(), '(1,"{""id"": 1}") (,[2])', 'a column may take the whole line');
CALL load('{"d": "03/04/2026"}', stride.jsonl_reader(:'in', 'd date'));
SELECT is(outcome(), '[1: date "03/04/2026" is ambiguous without date_order]', 'dates are no more guessed at than in CSV');

SELECT * FROM finish();
