"""Runs that watch something besides the clock, or that happen under a handicap."""

import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from statistics import quantiles

from .model import Contender, Measures, perform
from .session import Session

WORKER_MEMORY = "MB private"
TABLE_SIZE = "MB table"
WORST_LATENCY = "ms at worst"
P99_LATENCY = "ms at p99"

PGBENCH_RATE = 200


def with_table_size(contender: Contender) -> Contender:
    def run(session: Session) -> Measures:
        return perform(session, contender.run) | {TABLE_SIZE: session.value("SELECT pg_relation_size('dst')") / 2**20}

    return replace(contender, run=run)


def private_megabytes_of_workers(observer: Session) -> Iterator[float]:
    for (pid,) in observer.query("SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_stride worker'"):
        try:
            status = Path(f"/proc/{pid}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            continue
        yield from (int(kilobytes) / 1024 for kilobytes in re.findall(r"RssAnon:\s*(\d+)", status))


def with_worker_memory(contender: Contender) -> Contender:
    """Adds the most private memory that a worker was seen to hold."""
    def run(session: Session) -> Measures:
        samples: list[float] = []
        with Session() as observer, ThreadPoolExecutor() as pool:
            running = pool.submit(perform, session, contender.run)
            while wait([running], timeout=0.02).not_done:
                samples += private_megabytes_of_workers(observer)
        return running.result() | ({WORKER_MEMORY: max(samples)} if samples else {})

    return replace(contender, run=run)


def under_old_snapshot(contender: Contender) -> Contender:
    """No deleted row can be pruned, which makes a purge that rescans them quadratic."""
    def run(session: Session) -> Measures:
        with Session() as reader:
            reader.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            return perform(session, contender.run)

    return replace(contender, run=run)


def latencies_between(start: float, end: float, logs: Path) -> list[float]:
    """In milliseconds from when each transaction was due, so that the queue behind a blocked one counts."""
    latencies = []
    for log in logs.iterdir():
        for line in log.read_text().splitlines():
            _client, _number, microseconds, _script, second, microsecond, _lag = map(int, line.split())
            finished = second + microsecond / 1e6
            if finished >= start and finished - microseconds / 1e6 <= end:
                latencies.append(microseconds / 1000)
    return latencies


def beside_pgbench(contender: Contender) -> Contender:
    """Adds the latency that pgbench's clients saw meanwhile."""
    def run(session: Session) -> Measures:
        with tempfile.TemporaryDirectory() as logs:
            with subprocess.Popen(["pgbench", "--builtin=simple-update", "--no-vacuum", "--client=4", "--time=3600",
                                   f"--rate={PGBENCH_RATE}", "--random-seed=1", "--log"],
                                  cwd=logs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as pgbench:
                try:
                    time.sleep(0.2)  # for the clients to connect
                    start = time.time()
                    measures = perform(session, contender.run)
                    end = time.time()
                    time.sleep(0.2 + (end - start) / 10)  # for the queue to drain
                finally:
                    pgbench.send_signal(signal.SIGALRM)  # ends it as --time does, with its log complete
            if pgbench.returncode:
                raise subprocess.CalledProcessError(pgbench.returncode, "pgbench")
            latencies = latencies_between(start, end, Path(logs))
        if len(latencies) < 2:
            return measures
        p99 = quantiles(latencies, n=100, method="inclusive")[-1]
        return measures | {WORST_LATENCY: max(latencies), P99_LATENCY: p99}

    return replace(contender, run=run)
