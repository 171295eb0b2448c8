"""From launch to COMPLETED, for a job that does next to nothing."""

import time

from ..contenders import job
from ..model import Contender, Measures, Versus, Workload
from ..session import Session


def connect_and_select(session: Session) -> Measures:
    start = time.perf_counter()
    with Session() as fresh:
        fresh.query("SELECT 1")
        return {"s": time.perf_counter() - start}


def empty_job(name: str, title: str, setup: str) -> Workload:
    ours = job("ARRAY[stride.tasklet('nothing', 'SELECT 1')]")
    return Workload(name, title, [Versus(ours, [Contender("connect and SELECT 1", connect_and_select)], 0.1)],
                    expected="SELECT 'COMPLETED'::text", setup=setup, reset="", sizes=[0], repetitions=21,
                    result="SELECT status::text FROM stride.job_executions ORDER BY id DESC LIMIT 1")


WORKLOADS = [
    empty_job("launch-new", "Empty job, no history", "DROP EXTENSION pg_stride CASCADE; CREATE EXTENSION pg_stride"),
]
