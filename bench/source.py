"""The table src, which every workload starts from."""

from .session import Session


def trades(rows: int) -> str:
    """A query for the rows of src; the same in every run."""
    return f"""
        SELECT id, 'XS' || 1000000000 + id * 7919 % 100000 AS isin, (1 + id * 31 % 1000)::int AS qty,
               ((100 + id * 104729 % 99900) * 0.01)::numeric(12,2) AS price, date '2020-01-01' + (id % 2000)::int AS d
        FROM (SELECT generate_series(1::bigint, {rows})) AS series (id)"""


class Source:
    """Builds src only when it has the wrong size or a run has changed it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.rows: int | None = None
        session.query(f"CREATE TABLE public.src AS {trades(0)}; ALTER TABLE src ADD PRIMARY KEY (id)")

    def spoil(self) -> None:
        self.rows = None

    def provide(self, rows: int) -> None:
        if rows == self.rows:
            return
        self.session.query(f"""
            TRUNCATE src;
            ALTER TABLE src DROP CONSTRAINT src_pkey;
            INSERT INTO src {trades(rows)};
            ALTER TABLE src ADD PRIMARY KEY (id)""")
        self.session.query("VACUUM (FREEZE, ANALYZE) src")
        self.rows = rows
