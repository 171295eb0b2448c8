"""Runs the same seeded jobs, with skips, failures and restarts, in pg_stride and in Spring Batch, and compares them."""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import psycopg2

from .session import Session
from .spring_batch import Spring

SCHEMA = """
    CREATE EXTENSION pg_stride;
    CREATE TABLE input (id bigint PRIMARY KEY, fault text NOT NULL);
    CREATE TABLE output (id bigint, fault text CHECK (fault <> 'bad in writer'));

    CREATE FUNCTION is_kept(fault text) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        IF fault = 'bad in processor' THEN RAISE division_by_zero; END IF;
        IF fault = 'fatal in processor' THEN RAISE object_not_in_prerequisite_state; END IF;
        RETURN fault <> 'filter';
    END $$;

    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN RAISE object_not_in_prerequisite_state; END $$;
    CREATE TRIGGER refuse BEFORE INSERT ON output FOR EACH ROW WHEN (NEW.fault = 'fatal in writer')
        EXECUTE FUNCTION refuse()"""

FIX_FATAL_ITEM = "UPDATE input SET fault = 'none' WHERE id = (SELECT min(id) FROM input WHERE fault LIKE 'fatal%')"
NO_LIMIT = 1_000_000


@dataclass(frozen=True)
class Scenario:
    seed: int
    kind: str
    faults: list[str]  # of the items 1, 2, ...
    chunk_size: int
    skip_limit: int


@dataclass(frozen=True)
class Attempt:
    status: str
    process_skips: int
    write_skips: int
    stored: list[int]  # by all attempts so far


# Makes one attempt, given the skip limit and the skips of earlier attempts; returns the status and the two skip counts.
Engine = Callable[[Session, Scenario, int, int], tuple[str, int, int]]

KINDS = {
    "skips within the limit": ["filter", "bad in processor", "bad in writer"],
    "fatal errors": ["filter", "bad in processor", "bad in writer"],
    "writer over the limit": ["filter", "bad in writer"],
    "processor over the limit": ["filter", "bad in processor"],
}


def generate(seed: int) -> Scenario:
    dice = random.Random(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    chunk_size, rate = dice.choice([1, 2, 3, 5, 10, 25]), dice.choice([0.03, 0.2, 0.6])
    faults = [dice.choice(KINDS[kind]) if dice.random() < rate else "none" for _ in range(dice.randint(0, 120))]

    if kind == "fatal errors":
        # Each is alone in its chunk: after a skip, Spring Batch commits item by item, and we keep the chunk whole.
        for start in range(0, len(faults), chunk_size):
            if dice.random() < chunk_size / 40:
                chunk = ["none"] * len(faults[start:start + chunk_size])
                chunk[dice.randrange(len(chunk))] = dice.choice(["fatal in processor", "fatal in writer"])
                faults[start:start + chunk_size] = chunk

    bad = sum(fault.startswith("bad") for fault in faults)
    # Not 0 for those over the limit: to us that means that nothing is skippable, so the whole chunk rolls back.
    skip_limit = dice.randint(1, max(bad - 1, 1)) if kind.endswith("over the limit") else bad + dice.randint(0, 1)
    return Scenario(seed, kind, faults, chunk_size, skip_limit)


def in_stride(session: Session, scenario: Scenario, skip_limit: int, _skipped: int) -> tuple[str, int, int]:
    session.query(f"""
        SELECT stride.define_job('faulty', params => 'seed int', steps => ARRAY[stride.chunk('faulty',
            reader => stride.paging_reader('TABLE input', key => 'id'),
            processor => 'SELECT item.id, item.fault WHERE is_kept(item.fault)',
            writer => stride.table_writer('output'),
            chunk_size => {scenario.chunk_size}, skip_limit => {skip_limit})])""")
    execution = session.value(f"SELECT stride.start_job('faulty', jsonb_build_object('seed', {scenario.seed}))")
    with suppress(psycopg2.DatabaseError):  # the job's own error; its status is compared
        session.query(f"CALL stride.wait({execution})")
    ((status, process_skips, write_skips),) = session.query(f"""
        SELECT status, process_skip_count, write_skip_count
        FROM stride.step_executions WHERE job_execution_id = {execution}""")
    return status, process_skips, write_skips


def in_spring(spring: Spring) -> Engine:
    def attempt(_session: Session, scenario: Scenario, skip_limit: int, skipped: int) -> tuple[str, int, int]:
        # Spring Batch starts its limit afresh on a restart, so it is given what remains of ours.
        answer = spring.run(job="faulty", instance=scenario.seed, chunk=scenario.chunk_size,
                            skip_limit=max(skip_limit - skipped, 0))
        return answer["status"], int(answer["process_skips"]), int(answer["write_skips"])

    return attempt


def play(session: Session, scenario: Scenario, engine: Engine) -> list[Attempt]:
    """After each failure, does what an operator would, and restarts: fixes the fatal item, or lifts the limit."""
    session.query(f"""
        TRUNCATE input, output;
        INSERT INTO input SELECT id, fault
        FROM unnest(ARRAY{scenario.faults}::text[]) WITH ORDINALITY AS item (fault, id)""")
    attempts: list[Attempt] = []
    for _ in range(2 + sum(fault.startswith("fatal") for fault in scenario.faults)):
        skip_limit = NO_LIMIT if attempts and scenario.kind.endswith("over the limit") else scenario.skip_limit
        outcome = engine(session, scenario, skip_limit, sum(each.process_skips + each.write_skips for each in attempts))
        attempts.append(Attempt(*outcome, session.value("SELECT ARRAY(SELECT id FROM output ORDER BY id)")))
        if attempts[-1].status != "FAILED":
            break
        session.query(FIX_FATAL_ITEM)
    return attempts


def allow_for_design(scenario: Scenario, theirs: list[Attempt]) -> list[Attempt]:
    """
    At the skip limit we commit the items before the offending one, and restart at it.  Spring Batch restarts earlier in
    that chunk, and so meets some of its items twice.
    """
    if not scenario.kind.endswith("over the limit") or len(theirs) != 2:
        return theirs
    failed, restarted = theirs
    bad = [number for number, fault in enumerate(scenario.faults, 1) if fault.startswith("bad")]
    offender = bad[scenario.skip_limit]
    chunk_start = offender - (offender - 1) % scenario.chunk_size

    if scenario.kind == "processor over the limit":
        # It rolled back the whole chunk.
        twice = range(chunk_start, offender)
        return [replace(failed, stored=failed.stored + [number for number in restarted.stored if number in twice]),
                replace(restarted, process_skips=restarted.process_skips - sum(number in twice for number in bad))]

    # It committed what we do, but its place in the chunk counts only the items written, so it stores some again.
    twice = range(chunk_start + sum(number >= chunk_start for number in failed.stored), offender)
    stored_once = Counter(restarted.stored) - Counter(number for number in failed.stored if number in twice)
    return [failed, replace(restarted, write_skips=restarted.write_skips - sum(number in twice for number in bad),
                            stored=sorted(stored_once.elements()))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="oracle", description=__doc__)
    parser.add_argument("--jobs", type=int, default=200, help="how many (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first job (default: %(default)s)")
    options = parser.parse_args()

    totals: Counter[str] = Counter()
    with Session() as session:
        session.query(SCHEMA)
        spring = in_spring(Spring(session))
        for scenario in map(generate, range(options.seed, options.seed + options.jobs)):
            ours = play(session, scenario, in_stride)
            theirs = allow_for_design(scenario, play(session, scenario, spring))
            totals.update(jobs=1, restarts=len(ours) - 1, differences=int(ours != theirs),
                          skips=sum(each.process_skips + each.write_skips for each in ours))
            if ours != theirs:
                print(scenario, "pg_stride:", *ours, "Spring Batch:", *theirs, "", sep="\n")
    print(", ".join(f"{totals[name]} {name}" for name in ("jobs", "restarts", "skips", "differences")))
    sys.exit(totals["differences"] > 0)


if __name__ == "__main__":
    main()
