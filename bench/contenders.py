"""The contenders that several groups of workloads share."""

import time
from concurrent.futures import ThreadPoolExecutor

from .model import Contender, Measures
from .session import Session

# Each run is a new instance of the job.
RUN_JOB = "CALL stride.run_job('bench', jsonb_build_object('run', txid_current()))"

READ_SRC = "stride.paging_reader('SELECT id, isin, qty, price, d FROM src', key => 'id')"
WRITE_DST = "stride.table_writer('dst')"

PROCESS = "SELECT item.id, item.isin, item.qty * item.price AS amount, item.d"
AMOUNTS = "SELECT id, isin, qty * price AS amount, d FROM src"

DST = "CREATE TABLE dst (id bigint, isin text, amount numeric, d date);"
DST_WITH_KEY = DST + "ALTER TABLE dst ADD PRIMARY KEY (id);"

SKIP_ALL = "skip_limit => 1000000000"
REJECTED = "CREATE TABLE rejected (id bigint, message text);"
LIST_SKIPPED = """
    INSERT INTO rejected SELECT coalesce(item->>'id', split_part(raw_line, ',', 1))::bigint
    FROM stride.skipped_items WHERE job_execution_id = (SELECT max(id) FROM stride.job_executions)"""


def workers_name(workers: int) -> str:
    return "1 worker" if workers == 1 else f"{workers} workers"


def job(steps: str, name: str = workers_name(1)) -> Contender:
    define = f"SELECT stride.define_job('bench', params => 'run bigint', steps => {steps})"
    return Contender(name, RUN_JOB, before=define, ours=True)


def chunk_job(reader: str = READ_SRC, processor: str | None = PROCESS, writer: str = WRITE_DST,
              workers: int = 1, name: str = "", options: str = "") -> Contender:
    """A job of one chunk step; by default, the copy from src to dst."""
    arguments = [f"reader => {reader}", f"writer => {writer}", f"workers => {workers}"]
    arguments += [f"processor => $process${processor}$process$"] if processor else []
    arguments += [options] if options else []
    return job(f"ARRAY[stride.chunk('step', {', '.join(arguments)})]", name or workers_name(workers))


def run_dml(sql: str, workers: int = 1) -> Contender:
    return Contender(f"dml, {workers_name(workers)}", f"CALL stride.run_dml($dml${sql}$dml$, workers => {workers})",
                     ours=True)


def statement(sql: str) -> Contender:
    return Contender("one statement", sql)


def two_halves(sql: str) -> Contender:
    """The statement on each half of src's pages, in two sessions at once: what a second core can add to it."""
    def run(session: Session) -> Measures:
        middle = session.value("SELECT format('(%s,0)', pg_relation_size('src') / 8192 / 2)")
        halves = [f"{sql} {'AND' if 'WHERE' in sql else 'WHERE'} ctid {side} '{middle}'" for side in ("<", ">=")]
        with Session() as first, Session() as second, ThreadPoolExecutor() as pool:
            start = time.perf_counter()
            list(pool.map(Session.query, (first, second), halves))
            return {"s": time.perf_counter() - start}

    return Contender("two statements at once", run)


def keyset_loop(sql: str, chunk_size: int, asynchronous: bool = False) -> Contender:
    """A PL/pgSQL loop that commits each range of src's keys; `sql` must end where a WHERE clause can follow."""
    return Contender(f"loop of {chunk_size:,}" + (", asynchronous commit" if asynchronous else ""), f"""
        DO $$
        DECLARE done bigint := 0; upto bigint;
        BEGIN
            LOOP
                SELECT max(id) INTO upto
                FROM (SELECT id FROM src WHERE id > done ORDER BY id LIMIT {chunk_size}) AS page;
                EXIT WHEN upto IS NULL;
                {sql} WHERE id > done AND id <= upto;
                done := upto;
                COMMIT;
            END LOOP;
        END $$""", before=commit_mode(asynchronous))


def commit_mode(asynchronous: bool) -> str:
    return f"SET synchronous_commit = {not asynchronous}"


def floor(read: str, bytes_written: str) -> Contender:
    """Read the input, then write as many bytes to a heap and to WAL, at one row a page."""
    return Contender("floor", f"""
        {read};
        INSERT INTO pages SELECT repeat('x', 8100) FROM generate_series(1, {bytes_written} / 8192)""", before="""
        SET max_parallel_workers_per_gather = 0;
        CREATE TABLE pages (filler text);
        ALTER TABLE pages ALTER filler SET STORAGE PLAIN""", after="DROP TABLE pages", is_floor=True)


def is_bad(percent: float) -> str:
    """A predicate that picks rows of src at random, the same in every run."""
    return f"abs(hashint8extended(id, 1) % 1000) < {percent * 10:g}"
