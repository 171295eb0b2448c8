"""Speed and memory at ten times the size, where the table is over ten times shared_buffers."""

from dataclasses import replace

from ..contenders import run_dml
from ..model import Comparison, Contender, Flat, Limit, Versus
from ..orders import Backfill, Orders
from ..probes import WORKER_MEMORY, with_worker_memory

SIZES = (0.5, 5)
TABLE = Orders(indexes=())
BACKFILL = Backfill(TABLE)


def flat_and_lean(watched: Contender) -> list[Comparison]:
    return [Flat(watched, 0.85), Limit(watched, WORKER_MEMORY, 64)]


ONE_WORKER = with_worker_memory(BACKFILL.dml[1])

# Each of these would add most of a minute at the larger size.
TWO_WORKERS, LOOP = (replace(contender, most_rows=2_000_000) for contender in (BACKFILL.dml[2], BACKFILL.loop))

WORKLOADS = [
    BACKFILL.workload("backfill-key", "Backfill, primary key only", sizes=SIZES, comparisons=[
        Versus(ONE_WORKER, [BACKFILL.statement], 1.3), Versus(ONE_WORKER, [LOOP]),
        Versus(TWO_WORKERS, [BACKFILL.statement], 2), Versus(TWO_WORKERS, [LOOP]),
        *flat_and_lean(ONE_WORKER)]),

    TABLE.workload("scale-copy", "Copy through run_dml",
                   flat_and_lean(with_worker_memory(run_dml("INSERT INTO dst TABLE orders"))),
                   "SELECT id, total FROM orders", "SELECT id, total FROM dst", SIZES, grows=""),
]
