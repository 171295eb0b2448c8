"""Filling a new column of a table with four indexes, alone and in company."""

from collections.abc import Callable

from ..model import GROWTH, WAL, Comparison, Contender, Limit, Versus, Workload
from ..orders import Backfill, Orders
from ..probes import WORST_LATENCY, beside_pgbench, beside_queries, under_old_snapshot

BY_KEY = {key_type: Backfill(Orders(key_type)) for key_type in ("bigint", "uuid")}
BACKFILL = BY_KEY["bigint"]
INDEXED = Backfill(Orders(indexes=(*Orders.indexes, "cents")))

VISIT = r"""
    \set id random(1, :rows)
    UPDATE orders SET visits = visits + 1 WHERE id = :id;"""


def headline(key_type: str, one_worker: float, two_workers: float) -> Workload:
    ways = BY_KEY[key_type]
    comparisons = [*ways.against(ways.dml[1], one_worker), *ways.against(ways.dml[2], two_workers),
                   *ways.against(ways.chunk_step, 2.5)]
    for ours in ways.dml.values():
        comparisons += [Versus(ours, [ways.statement], 2, WAL), Limit(ours, GROWTH, 15)]
    return ways.workload(f"backfill-{key_type}", f"Backfill, four indexes, {key_type} key", comparisons)


def in_company(company: Callable[[Contender], Contender], target: float, *units: str) -> list[Comparison]:
    ours, statement, loop = map(company, (BACKFILL.dml[1], BACKFILL.statement, BACKFILL.loop))
    return [Versus(ours, [statement], target), Versus(ours, [loop]),
            *(Versus(ours, [statement], unit=unit) for unit in units)]


WORKLOADS = [
    headline("uuid", 4, 6),
    headline("bigint", 3, 5),
    BACKFILL.workload("backfill-pgbench", "Backfill under pgbench",
                      in_company(lambda contender: beside_pgbench(contender, VISIT), 2.5, WORST_LATENCY)),
    BACKFILL.workload("backfill-queries", "Backfill beside queries of 1 s", in_company(beside_queries, 2.5)),
    BACKFILL.workload("backfill-snapshot", "Backfill under an old snapshot", in_company(under_old_snapshot, 1),
                      (0.25,)),
    INDEXED.workload("backfill-indexed", "Backfill of an indexed column", INDEXED.against(INDEXED.dml[1], 1), (0.25,)),
]
