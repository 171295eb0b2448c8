"""What people write today: a PL/pgSQL loop that commits each range of a table's keys."""

from dataclasses import dataclass

from .model import Contender, Measures
from .session import Session

RANGE_SIZES = (1_000, 10_000, 50_000)
RANGE_SIZE = "rows a range"

# A value below all keys, and one above.
BOUNDS = {"bigint": ("0", str(2**63 - 1)), "uuid": ("0" * 32, "f" * 32)}


@dataclass
class Loop:
    sql: str  # must end where a WHERE clause can follow, or in one that has no OR
    table: str
    key_type: str
    range_size: int = 0

    def seconds_for(self, session: Session, range_size: int, after: str, ranges: int = 2**31 - 1) -> float:
        session.query("SET synchronous_commit = off")
        return session.seconds_for(f"""
            DO $$
            DECLARE done {self.key_type} := '{after}'; upto {self.key_type}; is_last boolean;
            BEGIN
                FOR nth IN 1 .. {ranges} LOOP
                    SELECT id INTO upto FROM {self.table} WHERE id > done ORDER BY id OFFSET {range_size - 1} LIMIT 1;
                    is_last := NOT FOUND;
                    upto := coalesce(upto, '{BOUNDS[self.key_type][1]}');
                    {self.sql} {'AND' if 'WHERE' in self.sql else 'WHERE'} id > done AND id <= upto;
                    done := upto;
                    COMMIT;
                    EXIT WHEN is_last;
                END LOOP;
            END $$""")

    def tune(self, session: Session) -> Measures:
        """Tries each size on as many rows, after as many again to warm the cache."""
        share = max(RANGE_SIZES)
        sizes = (share, *RANGE_SIZES)
        starts = [session.query(f"SELECT id::text AS key FROM {self.table} ORDER BY id OFFSET {n * share} LIMIT 1")
                  for n in range(len(sizes))]
        seconds = {size: self.seconds_for(session, size, start[0][0], share // size)
                   for size, start in zip(sizes, starts) if start}
        self.range_size = min(seconds, key=lambda size: seconds[size])
        session.query("RESET ALL")
        return {}

    def run(self, session: Session) -> Measures:
        return {"s": self.seconds_for(session, self.range_size, BOUNDS[self.key_type][0]), RANGE_SIZE: self.range_size}


def best_loop(sql: str, table: str = "src", key_type: str = "bigint") -> Contender:
    loop = Loop(sql, table, key_type)
    return Contender("best loop", lambda session: loop.run(session), rehearsal=lambda session: loop.tune(session))
