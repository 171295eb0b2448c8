-- A lending library, for t/053_dml_everyday.pl.

CREATE TABLE member (id int PRIMARY KEY, mail text, nick text, sponsor int, branch int, points int, place int, last_due date);
INSERT INTO member (id, mail, nick, sponsor, branch, points)
SELECT n, CASE WHEN n % 3 = 0 THEN 'm' ELSE 'M' END || n % 90 || '@example.org', 'nick' || n, nullif(n / 4, 0), n % 5, n * 17 % 43 + 3
FROM generate_series(1, 120) n;

CREATE TABLE loan (id int PRIMARY KEY, member int REFERENCES member ON DELETE CASCADE, fee numeric, due date, state text, books int);
CREATE INDEX ON loan (member);
INSERT INTO loan
SELECT n, n * 7 % 100 + 1, n % 13 / 2.0, date '2024-06-01' + n * 11 % 300, ('{out,back,lost}'::text[])[n % 3 + 1]
FROM generate_series(1, 300) n;

CREATE TABLE loan_book (loan int REFERENCES loan ON DELETE CASCADE, position int, isbn text, PRIMARY KEY (loan, position));
INSERT INTO loan_book SELECT l, p, md5(l || '/' || p) FROM generate_series(1, 300) l, generate_series(1, l % 4) p;

CREATE TABLE old_loan (LIKE loan INCLUDING INDEXES);
INSERT INTO old_loan SELECT * FROM loan WHERE id % 8 = 0;

CREATE MATERIALIZED VIEW fee_due AS SELECT id, fee FROM loan WHERE fee > 0;
CREATE UNIQUE INDEX ON fee_due (id);

-- These two have no key, and "visit" has rows that are wholly alike.
CREATE TABLE visit (at timestamptz, door text);
CREATE INDEX ON visit (at);
INSERT INTO visit SELECT timestamptz '2024-12-01' + n / 2 * interval '7 hours', 'front' FROM generate_series(1, 400) n;
CREATE TABLE signup AS SELECT n AS id, 'new' || n AS mail, 'fresh' AS nick FROM generate_series(100, 170) n;

CREATE TABLE shelf (code text PRIMARY KEY, size int);
INSERT INTO shelf SELECT 'S-' || n, n FROM generate_series(1, 80) n;

CREATE TABLE per_day (day date PRIMARY KEY, amount numeric);
CREATE TABLE per_id (id int PRIMARY KEY, amount numeric);
CREATE TABLE word (word text PRIMARY KEY);

ANALYZE member, loan, loan_book;
