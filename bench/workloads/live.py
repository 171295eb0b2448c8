"""What a backfill does to the application that uses the table."""

import subprocess

from ..contenders import run_dml, statement
from ..model import Measures, Versus, Workload
from ..probes import P99_LATENCY, WORST_LATENCY, beside_pgbench
from ..session import Session

ACCOUNTS_PER_SCALE = 100_000
BACKFILL = "UPDATE pgbench_accounts SET region = aid % 7"
OURS, PEER = beside_pgbench(run_dml(BACKFILL)), beside_pgbench(statement(BACKFILL))

SCALE = f"(SELECT ceil(max(id) / {ACCOUNTS_PER_SCALE}.0)::int FROM src)"


def create_accounts(session: Session) -> Measures:
    subprocess.run(["pgbench", "--initialize", f"--scale={session.value(SCALE)}"], check=True, capture_output=True)
    session.query("ALTER TABLE pgbench_accounts ADD region int")
    return {}


WORKLOADS = [
    Workload("backfill", "pgbench during a backfill", sizes=[0.25], reset=create_accounts,
             expected=f"SELECT aid, aid % 7 FROM generate_series(1, {SCALE} * {ACCOUNTS_PER_SCALE}) AS aid",
             result="SELECT aid, region FROM pgbench_accounts",
             comparisons=[Versus(OURS, [PEER], unit=unit) for unit in (WORST_LATENCY, P99_LATENCY, "s")]),
]
