"""Runs a workload's contenders in turn, and verifies each run."""

from dataclasses import dataclass

from psycopg2.extensions import QueryCanceledError

from .model import Capped, Contender, Measures, Workload, perform
from .results import Runs
from .session import Session
from .source import Source

# A peer is repeated only if its first run came this close to the best peer's.
CONTENTION = 1.25

WAL_BYTES_PER_ROW = 400


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Effort:
    repetitions: int
    patience: float  # seconds; a slower peer runs once
    cap: float  # seconds; a slower peer is stopped
    only_ours: bool


class Runner:
    def __init__(self, session: Session, effort: Effort) -> None:
        self.session = session
        self.effort = effort
        self.source = Source(session)

    def allocate_wal(self, rows: int) -> None:
        """Create WAL files for checkpoints to recycle, or the first contender would pay for them."""
        self.session.query(f"""
            SELECT count(pg_logical_emit_message(true, '', repeat('x', 1000000)))
            FROM generate_series(1, {rows * WAL_BYTES_PER_ROW // 1000000})""")

    def measure(self, workload: Workload, rows: int) -> Runs:
        self.session.query("DROP SCHEMA IF EXISTS work CASCADE; CREATE SCHEMA work")
        self.source.provide(rows)
        self.set_up(workload)
        expected = self.digest(workload.expected)

        contenders = [each for each in workload.contenders() if each.ours or not self.effort.only_ours]
        runs: Runs = {each.name: [] for each in contenders}
        for repetition in range(workload.repetitions or self.effort.repetitions):
            for contender in contenders:
                self.reset(workload, rows)
                measures = self.run(contender)
                if not (contender.is_floor or "capped" in measures) and self.digest(workload.result) != expected:
                    raise WrongResult(f"{contender.name} left a wrong result")
                runs[contender.name].append(measures)
            if repetition == 0:
                contenders = [each for each in contenders if each.ours or self.is_worth_repeating(each, workload, runs)]
            contenders.reverse()  # so that none always follows the same other
        return runs

    def set_up(self, workload: Workload) -> None:
        perform(self.session, workload.setup)
        # Not an empty target: statistics that say "no rows" would make the planner scan it for every chunk.
        for (table,) in self.session.query("""
                SELECT oid::regclass::text FROM pg_class
                WHERE relnamespace = 'work'::regnamespace AND relkind = 'r' AND pg_relation_size(oid) > 0"""):
            self.session.query(f"VACUUM (FREEZE, ANALYZE) {table}")

    def reset(self, workload: Workload, rows: int) -> None:
        self.source.provide(rows)
        if workload.changes_source:
            self.source.spoil()
        for output in self.session.files.glob("out*"):
            output.unlink()
        perform(self.session, workload.reset)
        self.session.query("CHECKPOINT")

    def run(self, contender: Contender) -> Measures:
        try:
            perform(self.session, contender.before)
            if not contender.ours:
                self.session.query(f"SET statement_timeout = '{self.effort.cap}s'")
            measures = perform(self.session, contender.run)
        except (QueryCanceledError, Capped):
            return {"s": self.effort.cap, "capped": True}
        finally:
            self.session.query("RESET ALL")
        perform(self.session, contender.after)
        return measures

    def digest(self, query: str) -> tuple[object, ...]:
        """The number of rows and a checksum of them, whatever their order."""
        return self.session.query(f"SELECT count(*), sum(hash_record_extended(t, 0)) FROM ({query}) AS t")[0]

    def is_worth_repeating(self, peer: Contender, workload: Workload, runs: Runs) -> bool:
        seconds = runs[peer.name][0]["s"]
        for versus in workload.rivalries():
            if peer in versus.peers:
                best = sorted(runs[rival.name][0]["s"] for rival in versus.peers)[:2]
                if seconds in best and seconds <= min(best[0] * CONTENTION, self.effort.patience):
                    return True
        return False
