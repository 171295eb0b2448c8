"""Read src, compute a column, write dst."""

from dataclasses import replace

from ..contenders import AMOUNTS, DST, DST_WITH_KEY, chunk_job, commit_mode, floor, keyset_loop, statement, two_halves
from ..model import Comparison, Contender, Versus, Workload
from ..spring_batch import spring_batch

INSERT = f"INSERT INTO dst {AMOUNTS}"
SCAN = "SELECT count(qty * price) FROM src"

ONE, TWO = chunk_job(), chunk_job(workers=2)
PLAIN_SQL = [statement(INSERT)] + [keyset_loop(INSERT, size) for size in (1_000, 10_000, 100_000)]

# With so few rows a commit, one statement a chunk beats looking up the range first.
LOOP_OF_20 = Contender("loop of 20", f"""
    DO $$
    DECLARE done bigint := 0;
    BEGIN
        WHILE done IS NOT NULL LOOP
            WITH page AS ({INSERT} WHERE id > done ORDER BY id LIMIT 20 RETURNING id)
            SELECT max(id) INTO done FROM page;
            COMMIT;
        END LOOP;
    END $$""")
CHUNKS_OF_20 = chunk_job(options="chunk_size => 20")


def against_sql(one_worker: float, two_workers: float, bytes_written: str) -> list[Comparison]:
    return [Versus(ONE, PLAIN_SQL, one_worker),
            Versus(TWO, PLAIN_SQL, two_workers),
            Versus(TWO, [two_halves(INSERT)]),
            Versus(ONE, [keyset_loop(INSERT, 10_000, asynchronous=True)]),
            Versus(ONE, [floor(SCAN, bytes_written)])]


WORKLOADS = [
    Workload("copy-heap", "Copy, no index", setup=DST, expected=AMOUNTS, comparisons=[
        *against_sql(2, 3, "pg_relation_size('src')"),
        Versus(ONE, [spring_batch("copy", 1), spring_batch("copy", 1, "cursor")], 8),
        Versus(TWO, [spring_batch("copy", 2)], 8)]),

    Workload("copy-key", "Copy, primary key", setup=DST_WITH_KEY, expected=AMOUNTS,
             comparisons=against_sql(1.5, 2, "pg_total_relation_size('src')")),

    Workload("copy-20", "Copy, 20 rows a chunk", setup=DST_WITH_KEY, expected=AMOUNTS, comparisons=[
        Versus(CHUNKS_OF_20, [LOOP_OF_20], 4),
        Versus(CHUNKS_OF_20, [floor(SCAN, "pg_total_relation_size('src')")]),
        Versus(CHUNKS_OF_20, [replace(LOOP_OF_20, name="loop of 20, asynchronous commit", before=commit_mode(True))])]),
]
