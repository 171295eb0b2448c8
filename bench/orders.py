"""The table orders, as applications have them: full pages, in order of time, with several indexes."""

from dataclasses import dataclass

from .contenders import chunk_job, run_dml, statement
from .loops import best_loop
from .model import Action, Comparison, Contender, Versus, Workload

KEYS = {"bigint": "n", "uuid": "md5(n::text)::uuid"}


@dataclass(frozen=True)
class Orders:
    """Called with a number of rows, gives the SQL that makes them.  By default a row takes about 140 bytes."""

    key_type: str = "bigint"
    indexes: tuple[str, ...] = ("customer", "placed", "reference")  # besides the primary key
    note_length: int = 48
    fillfactor: int = 100
    partitions: int = 0

    def __call__(self, rows: int) -> str:
        storage = "PARTITION BY RANGE (id)" if self.partitions else f"WITH (fillfactor = {self.fillfactor})"
        partitions = "".join(f"""
            CREATE TABLE orders_{n} PARTITION OF orders
                FOR VALUES FROM ({1 + rows * n // self.partitions}) TO ({1 + rows * (n + 1) // self.partitions});"""
                             for n in range(self.partitions))
        return f"""
            CREATE TABLE orders (id {self.key_type}, placed timestamptz, shipped date, customer int, visits int,
                                 total numeric(12,2), reference text, note text, cents bigint, address text) {storage};
            {partitions}
            INSERT INTO orders
                SELECT {KEYS[self.key_type]}, placed, placed::date + 1, n * 7919 % 100000, 0,
                       (100 + n * 104729 % 99900) * 0.01, left(md5(n::text), 16), repeat('n', {self.note_length})
                FROM (SELECT generate_series(1::bigint, {rows})) AS series (n),
                     LATERAL (SELECT timestamptz '2020-01-01' + (n - 1.0) / {rows} * interval '1000 days')
                     AS at (placed);
            ALTER TABLE orders ADD PRIMARY KEY (id);
            CREATE TABLE dst (LIKE orders);
            {"".join(f"CREATE INDEX ON orders ({column});" for column in self.indexes)}"""

    def workload(self, name: str, title: str, comparisons: list[Comparison], expected: str, result: str,
                 sizes: tuple[float, ...] = (0.5,), reset: Action = "", grows: str = "orders") -> Workload:
        return Workload(name, title, comparisons, expected, result, reset=reset, sizes=sizes, tables=self, grows=grows)


class Ways:
    """The ways to run a statement on orders."""

    def __init__(self, table: Orders, sql: str) -> None:
        self.table = table
        self.statement = statement(sql)
        self.loop = best_loop(sql, "orders", table.key_type)
        self.dml = {workers: run_dml(sql, workers) for workers in (1, 2)}

    def against(self, ours: Contender, target: float | None) -> list[Comparison]:
        """The target is set against the statement."""
        return [Versus(ours, [self.statement], target), Versus(ours, [self.loop])]


class Backfill(Ways):
    """Fills a column from the rest of its row."""

    def __init__(self, table: Orders, column: str = "cents", value: str = "(total * 100)::bigint",
                 only: str = "") -> None:
        condition = f"{column} IS NULL" + (f" AND {only}" if only else "")
        super().__init__(table, f"UPDATE orders SET {column} = {value} WHERE {condition}")
        self.expected = f"SELECT id, CASE WHEN {condition} THEN {value} END FROM orders"
        self.result = f"SELECT id, {column} FROM orders"
        self.chunk_step = chunk_job(
            f"stride.paging_reader($$SELECT id, {value} AS value FROM orders WHERE {condition}$$)", None,
            f"stride.sql_writer('UPDATE orders o SET {column} = i.value FROM items i WHERE o.id = i.id')",
            name="chunk step")

    def workload(self, name: str, title: str, comparisons: list[Comparison],
                 sizes: tuple[float, ...] = (0.5,)) -> Workload:
        return self.table.workload(name, title, comparisons, self.expected, self.result, sizes)
