"""Backfills of tables of other shapes.  They have only a primary key, where there is least to gain."""

from ..model import Workload
from ..orders import Backfill, Orders


def shape(name: str, title: str, ways: Backfill) -> Workload:
    return ways.workload(f"backfill-{name}", f"Backfill, {title}",
                         [*ways.against(ways.dml[1], 0.8), *ways.against(ways.chunk_step, 0.8)])


WORKLOADS = [
    shape("wide", "rows of 500 bytes", Backfill(Orders(indexes=(), note_length=400))),
    shape("growing", "rows grow by half", Backfill(Orders(indexes=()), "address", "repeat(reference, 4)")),
    shape("sparse", "one row in 100", Backfill(Orders(indexes=()), only="customer % 100 = 0")),
    shape("fillfactor", "fillfactor 50", Backfill(Orders(indexes=(), fillfactor=50))),
    shape("partitions", "200 partitions", Backfill(Orders(indexes=(), partitions=200))),
]
