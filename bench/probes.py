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
from threading import Event

from .model import Contender, Measures, perform
from .session import Session

WORKER_MEMORY = "MB private"
WORST_LATENCY = "ms at worst"
P99_LATENCY = "ms at p99"
FAILED = "failed transactions"

PGBENCH_RATE = 200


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
    """No old version of a row can be pruned."""
    def run(session: Session) -> Measures:
        with Session() as reader:
            reader.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            return perform(session, contender.run)

    return replace(contender, run=run)


def beside_queries(contender: Contender) -> Contender:
    """A query of one second is always running, so an old version of a row can be pruned only that much later."""
    def query_until(ended: Event) -> None:
        with Session() as reader:
            while not ended.is_set():
                reader.query("SELECT pg_sleep(1)")

    def run(session: Session) -> Measures:
        ended = Event()
        with ThreadPoolExecutor() as pool:
            querying = pool.submit(query_until, ended)
            try:
                return perform(session, contender.run)
            finally:
                ended.set()
                querying.result()

    return replace(contender, run=run)


def beside_held_row(contender: Contender, hold: str, then: str, seconds: float) -> Contender:
    """A transaction runs `hold`, idles, and runs `then` with the value that `hold` returned.  It must not fail."""
    def finish(holder: Session, value: object) -> None:
        time.sleep(seconds)
        holder.query(then.format(value) + "; COMMIT")

    def run(session: Session) -> Measures:
        with Session() as holder, ThreadPoolExecutor() as pool:
            holding = pool.submit(finish, holder, holder.value(f"BEGIN; {hold}"))
            measures = perform(session, contender.run)
            holding.result()
            return measures

    return replace(contender, run=run)


def read_pgbench_logs(start: float, end: float, logs: Path) -> Measures:
    """Latency is counted from when each transaction was due, so that the queue behind a blocked one counts."""
    latencies, failed = [], 0
    for log in logs.glob("pgbench_log*"):
        for line in log.read_text().splitlines():
            _client, _number, microseconds, _script, second, microsecond, _lag = line.split()
            finished = int(second) + int(microsecond) / 1e6
            if microseconds == "failed":
                failed += 1
            elif finished >= start and finished - int(microseconds) / 1e6 <= end:
                latencies.append(int(microseconds) / 1000)
    if len(latencies) < 2:
        return {}
    return {WORST_LATENCY: max(latencies), P99_LATENCY: quantiles(latencies, n=100, method="inclusive")[-1],
            FAILED: failed}


def beside_pgbench(contender: Contender, script: str) -> Contender:
    """Adds what pgbench's clients saw meanwhile.  The script has the greatest id of orders as :rows."""
    def run(session: Session) -> Measures:
        with tempfile.TemporaryDirectory() as logs:
            (Path(logs) / "script").write_text(script)
            with subprocess.Popen(["pgbench", "--file=script", "--no-vacuum", "--client=4", "--time=3600",
                                   f"--define=rows={session.value('SELECT max(id) FROM orders')}",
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
            return measures | read_pgbench_logs(start, end, Path(logs))

    return replace(contender, run=run)
