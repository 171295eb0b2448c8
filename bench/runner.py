"""Runs a workload's contenders in turn, and verifies each run."""

import subprocess
import time
from dataclasses import dataclass

import psycopg2
from psycopg2.extensions import QueryCanceledError

from .model import GROWTH, SIZE, WAL, Action, Capped, Contender, Measures, Workload, WrongResult, perform
from .results import Runs
from .server import Server
from .session import Session
from .source import Source

# A peer is repeated only if its first run came this close to the best peer's.
CONTENTION = 1.25

WAL_BYTES_PER_ROW = 400

FAILURES = (psycopg2.Error, subprocess.SubprocessError, WrongResult)


@dataclass(frozen=True)
class Effort:
    repetitions: int
    patience: float  # seconds, preparation included, that a contender may use up by being repeated
    cap: float  # seconds; a slower run is stopped
    only_ours: bool


class Runner:
    def __init__(self, session: Session, effort: Effort) -> None:
        self.session = session
        self.effort = effort
        self.server = Server(session)
        self.source = Source(session)
        self.rehearsed: dict[Action, int] = {}  # the size at which each was last done
        self.unused_copy: str | None = None
        self.failures: list[str] = []

    def measure(self, workload: Workload, rows: int) -> Runs:
        """A contender that fails is left out, and does not cost the others their runs."""
        self.set_up(workload, rows)
        expected = self.digest(workload.expected)

        available = {"", *(name for (name,) in self.session.query("SELECT name FROM pg_available_extensions"))}
        contenders = [each for each in workload.contenders(rows)
                      if each.needs in available and (each.ours or not self.effort.only_ours)]
        runs: Runs = {}
        for repetition in range(1, (workload.repetitions or self.effort.repetitions) + 1):
            again = []
            for contender in contenders:
                try:
                    self.rehearse(contender, workload, rows)
                    start = time.monotonic()
                    measures = self.verified_run(contender, workload, rows, expected)
                    runs.setdefault(contender.name, []).append(measures)
                    if (time.monotonic() - start) * (repetition + 1) <= self.effort.patience:
                        again.append(contender)
                except FAILURES as error:
                    self.fail(f"{workload.name}, {contender.name}", error)
                    runs.pop(contender.name, None)
            # Reversed, so that none always follows the same other.
            contenders = [each for each in reversed(again) if each.ours or self.is_in_contention(each, workload, runs)]
        return runs

    def fail(self, what: str, error: Exception) -> None:
        print(f"    FAILED: {what}: {error}", flush=True)
        self.failures.append(what)

    def set_up(self, workload: Workload, rows: int) -> None:
        self.server.set_memory(ample=not workload.tables)
        self.server.allocate_wal(rows * WAL_BYTES_PER_ROW)
        if workload.tables:
            self.unused_copy = None
            self.reset(workload, rows)
            self.unused_copy = workload.name
            return
        self.session.query("DROP SCHEMA IF EXISTS work CASCADE; CREATE SCHEMA work")
        self.source.provide(rows)
        perform(self.session, workload.setup)
        # Not an empty target: statistics that say "no rows" would make the planner scan it for every chunk.
        for (table,) in self.session.query("""
                SELECT oid::regclass::text FROM pg_class
                WHERE relnamespace = 'work'::regnamespace AND relkind = 'r' AND pg_relation_size(oid) > 0"""):
            self.session.query(f"VACUUM (FREEZE, ANALYZE) {table}")

    def reset(self, workload: Workload, rows: int) -> None:
        if not workload.tables:
            self.source.provide(rows)
        elif self.unused_copy != workload.name:
            self.server.provide_copy(workload.tables(rows))
        self.unused_copy = None
        if workload.changes_source:
            self.source.spoil()
        for output in self.session.files.glob("out*"):
            output.unlink()
        perform(self.session, workload.reset)
        self.session.query("CHECKPOINT")

    def rehearse(self, contender: Contender, workload: Workload, rows: int) -> None:
        if contender.rehearsal and self.rehearsed.get(contender.rehearsal) != rows:
            self.reset(workload, rows)
            perform(self.session, contender.rehearsal)
            self.rehearsed[contender.rehearsal] = rows

    def verified_run(self, contender: Contender, workload: Workload, rows: int, expected: object) -> Measures:
        self.reset(workload, rows)
        size_before = self.megabytes_in(workload.grows)
        measures = self.run(contender)
        if "capped" in measures:
            return measures
        if size_before:
            size = self.megabytes_in(workload.grows)
            measures |= {SIZE: size, GROWTH: 100 * (size / size_before - 1)}
        if self.digest(workload.result) != expected:
            raise WrongResult("it left a wrong result")
        return measures

    def run(self, contender: Contender) -> Measures:
        try:
            perform(self.session, contender.before)
            self.session.query(f"SET statement_timeout = '{self.effort.cap}s'")
            position = self.session.value("SELECT pg_current_wal_insert_lsn()")
            measures = perform(self.session, contender.run)
            wal = float(self.session.value(f"SELECT pg_current_wal_insert_lsn() - '{position}'")) / 2**20
        except (QueryCanceledError, Capped):
            if contender.ours:
                self.session.query("SELECT stride.stop_job(id, immediate => true) FROM stride.running")
                raise WrongResult(f"it had not ended after {self.effort.cap:g} s") from None
            return {"s": self.effort.cap, "capped": True}
        finally:
            self.session.query("RESET ALL")
        perform(self.session, contender.after)
        return measures | {WAL: wal}

    def megabytes_in(self, table: str) -> float:
        """With its indexes and partitions."""
        return float(self.session.value(f"""
            SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE oid = '{table}'::regclass OR oid IN (SELECT relid FROM pg_partition_tree('{table}'))""")
                     ) / 2**20 if table else 0

    def digest(self, query: str) -> tuple[object, ...]:
        """The number of rows and a checksum of them, whatever their order."""
        return self.session.query(f"SELECT count(*), sum(hash_record_extended(t, 0)) FROM ({query}) AS t")[0]

    def is_in_contention(self, peer: Contender, workload: Workload, runs: Runs) -> bool:
        seconds = runs[peer.name][0]["s"]
        return any(seconds <= CONTENTION * min(runs[rival.name][0]["s"] for rival in versus.peers if rival.name in runs)
                   for versus in workload.rivalries() if peer in versus.peers)
