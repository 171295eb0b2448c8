"""What a job does to the application, while one session keeps a row from it for ten seconds."""

from ..contenders import run_dml
from ..model import Comparison, Contender, Limit
from ..orders import Orders
from ..probes import FAILED, WORST_LATENCY, beside_held_row, beside_pgbench
from .backfill import BACKFILL

# Two rows near each other, so that it could deadlock with a chunk.  They are even, and the held row is odd.
TWO_VISITS = r"""
    \set id 2 * random(1, :rows / 2)
    BEGIN;
    UPDATE orders SET visits = visits + 1 WHERE id = :id + 20;
    UPDATE orders SET visits = visits + 1 WHERE id = :id;
    COMMIT;"""

# The holder ends by changing a row just before its own, which a chunk that waits for it may have locked.
HOLD = "UPDATE orders SET visits = visits + 1 WHERE id = (SELECT max(id) / 4 | 1 FROM orders) RETURNING id"
THEN = "UPDATE orders SET visits = visits + 1 WHERE id = {} - 2"

OLDER_HALF = "placed < '2021-05-15'"


def harmless(contender: Contender) -> list[Comparison]:
    watched = beside_pgbench(beside_held_row(contender, HOLD, THEN, seconds=10), TWO_VISITS)
    return [Limit(watched, WORST_LATENCY, 1000), Limit(watched, FAILED, 0)]


WORKLOADS = [
    BACKFILL.workload("neighbour-backfill", "pgbench beside a backfill, one row held", harmless(BACKFILL.dml[1])),
    Orders().workload("neighbour-purge", "pgbench beside a purge, one row held",
                      harmless(run_dml(f"DELETE FROM orders WHERE {OLDER_HALF}")),
                      f"SELECT id FROM orders WHERE NOT {OLDER_HALF}", "SELECT id FROM orders", grows=""),
]
