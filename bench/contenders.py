"""The contenders that several groups of workloads share."""

from .model import Contender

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
    return Contender(f"run_dml, {workers_name(workers)}",
                     f"CALL stride.run_dml($dml${sql}$dml$, workers => {workers})", ours=True)


def statement(sql: str) -> Contender:
    return Contender("one statement", sql)


def is_bad(percent: float) -> str:
    """A predicate that picks rows of src at random, the same in every run."""
    return f"abs(hashint8extended(id, 1) % 1000) < {percent * 10:g}"
