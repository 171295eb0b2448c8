"""From launch to COMPLETED, for a job that does next to nothing."""

import time

from ..contenders import job
from ..model import Action, Contender, Measures, Versus, Workload
from ..session import Session

EMPTY_JOB = job("ARRAY[stride.tasklet('nothing', 'SELECT 1')]")
FORGET_HISTORY = "DROP EXTENSION pg_stride CASCADE; CREATE EXTENSION pg_stride"

# Copies the only execution, since a million real launches would take hours.
MULTIPLY_HISTORY = """
    CREATE VIEW past AS SELECT generate_series(2, 1000000) AS n;
    INSERT INTO stride.job_instance (job_id, key, run, params, defaults, settings, last_execution_id)
        SELECT job_id, md5(n::text)::uuid, run, jsonb_build_object('run', -n), defaults, settings, n
        FROM stride.job_instance, past;
    INSERT INTO stride.job_execution (job_id, instance_id, definition_id, status, exit_code, params, origin,
                                      started_at, ended_at)
        SELECT job_id, n, definition_id, status, exit_code, params, origin, started_at, clock_timestamp()
        FROM stride.job_execution, past;
    INSERT INTO stride.step_execution (job_id, instance_id, job_execution_id, step_name, kind, status, exit_code,
                                       ended_at)
        SELECT job_id, n, n, step_name, kind, status, exit_code, ended_at FROM stride.step_execution, past;
    INSERT INTO stride.partition_execution (step_execution_id, number, job_id, status, started_at, ended_at)
        SELECT n, number, job_id, status, started_at, ended_at FROM stride.partition_execution, past;
    ANALYZE stride.job_instance, stride.job_execution, stride.step_execution, stride.partition_execution"""


def make_history(session: Session) -> Measures:
    for sql in (FORGET_HISTORY, EMPTY_JOB.before, "CALL stride.run_job('bench', '{\"run\": 0}')", MULTIPLY_HISTORY):
        session.query(sql)
    return {}


def connect_and_select(_session: Session) -> Measures:
    start = time.perf_counter()
    with Session() as fresh:
        fresh.query("SELECT 1")
        return {"s": time.perf_counter() - start}


def empty_job(name: str, title: str, setup: Action) -> Workload:
    return Workload(name, title, [Versus(EMPTY_JOB, [Contender("connect and SELECT 1", connect_and_select)], 0.1)],
                    expected="SELECT 'COMPLETED'::text", setup=setup, reset="", sizes=[0], repetitions=21,
                    result="SELECT status FROM stride.job_executions ORDER BY id DESC LIMIT 1")


WORKLOADS = [
    empty_job("launch-new", "Empty job, no history", FORGET_HISTORY),
    empty_job("launch-old", "Empty job, a million past executions", make_history),
]
