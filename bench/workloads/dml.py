"""Purges and copies through run_dml."""

from ..model import Workload
from ..orders import Orders, Ways

OLDEST_TENTH = "< '2020-04-10'"


def both_worker_counts(name: str, title: str, table: Orders, sql: str, targets: tuple[float, float], expected: str,
                       result: str) -> Workload:
    ways = Ways(table, sql)
    comparisons = [each for ours, target in zip(ways.dml.values(), targets) for each in ways.against(ours, target)]
    return table.workload(name, title, comparisons, expected, result, grows="")


def purge(name: str, title: str, table: Orders, condition: str, targets: tuple[float, float]) -> Workload:
    return both_worker_counts(name, title, table, f"DELETE FROM orders WHERE {condition}", targets,
                              f"SELECT id FROM orders WHERE NOT {condition}", "SELECT id FROM orders")


WORKLOADS = [
    purge("purge-indexed", "Purge a tenth, uuid key, indexed date", Orders("uuid"), f"placed {OLDEST_TENTH}", (0.7, 1)),
    purge("purge-unindexed", "Purge a tenth, uuid key, date not indexed", Orders("uuid"), f"shipped {OLDEST_TENTH}",
          (0.7, 1)),
    purge("delete-most", "Delete 90% of rows", Orders(), "total > 100", (1, 1.3)),
    both_worker_counts("copy-uuid", "Copy, uuid key", Orders("uuid"), "INSERT INTO dst SELECT * FROM orders",
                       (1.5, 2.5), "TABLE orders", "TABLE dst"),
]
