"""Chunk steps that read src, compute a column, and write dst or src."""

from ..contenders import AMOUNTS, DST, DST_WITH_KEY, chunk_job, statement
from ..loops import best_loop
from ..model import Comparison, Contender, Versus, Workload
from ..spring_batch import spring_batch

INSERT = f"INSERT INTO dst {AMOUNTS}"
ONE, TWO = chunk_job(), chunk_job(workers=2)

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
    END $$""", before="SET synchronous_commit = off")

UPDATE = {workers: chunk_job("stride.paging_reader('SELECT id, qty FROM src', key => 'id')",
                             "SELECT item.id, item.qty + 1 AS qty",
                             "stride.sql_writer('UPDATE src SET qty = i.qty FROM items i WHERE src.id = i.id')",
                             workers) for workers in (1, 2)}


def against_sql(one_worker: float, two_workers: float) -> list[Comparison]:
    peers = [statement(INSERT), best_loop(INSERT)]
    return [Versus(ONE, peers, one_worker), Versus(TWO, peers, two_workers)]


SMALL = Workload("copy-small", "Copy, few rows", [Versus(ONE, [statement(INSERT)])], AMOUNTS, setup=DST, sizes=[0.001],
                 repetitions=11)

WORKLOADS = [
    Workload("copy-heap", "Copy, no index", setup=DST, expected=AMOUNTS, comparisons=[
        *against_sql(2, 3),
        Versus(ONE, [spring_batch("copy", 1), spring_batch("copy", 1, "cursor")], 8),
        Versus(TWO, [spring_batch("copy", 2)], 8)]),

    Workload("copy-key", "Copy, primary key", setup=DST_WITH_KEY, expected=AMOUNTS, comparisons=against_sql(1.7, 2.3)),

    Workload("copy-20", "Copy, 20 rows a chunk", setup=DST_WITH_KEY, expected=AMOUNTS, sizes=[0.5],
             comparisons=[Versus(chunk_job(options="chunk_size => 20"), [LOOP_OF_20], 1)]),

    Workload("chunk-update", "Update through a chunk step",
             [Versus(ours, [spring_batch("update", workers)], 3) for workers, ours in UPDATE.items()],
             "SELECT id, isin, qty + 1, price, d FROM src", "TABLE src", reset="", sizes=[0.2], changes_source=True),

    SMALL,
]
