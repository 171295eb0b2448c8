"""What the application feels of the schema changes in docs/migrations.md.  Their SQL is taken from that page."""

import re
from pathlib import Path

from ..model import Contender, Limit, Workload
from ..probes import FAILED, WORST_LATENCY, beside_pgbench

CHECKOUT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```sql\n(.*?)```", (CHECKOUT / "docs" / "migrations.md").read_text(), re.DOTALL)

# The tests' application, which repeats each of its changes in the schema twin.
FILL = (CHECKOUT / "test" / "lib" / "shop.sql").read_text()
APPLICATION = "\\set customers :rows / 4\n" + (CHECKOUT / "test" / "lib" / "shop.pgbench").read_text()

DIFFERENCES = " UNION ALL ".join(
    f"(SELECT id FROM (SELECT {columns} FROM {one} EXCEPT ALL SELECT {columns} FROM {other}) AS extra)"
    for table, columns in (("customer", "id, name"), ("orders", "id, customer_id, placed, total"))
    for one, other in ((table, f"twin.{table}"), (f"twin.{table}", table)))


def block(text: str) -> str:
    """The first that contains the text, for tables in the schema work."""
    found: str = next(each for each in BLOCKS if text in each)
    return found.replace("search_path = public", "search_path = work")


def tables(orders: int) -> str:
    return block("CREATE TABLE customer") + FILL.replace(":customers", str(orders // 16 * 4))


def workload(job: str, title: str) -> Workload:
    define, call, arguments = block(f"define_job('{job}'").rpartition("CALL ")
    watched = beside_pgbench(Contender("the recipe", call + arguments, before=define, ours=True), APPLICATION)
    return Workload(f"recipe-{job.replace('_', '-')}", title,
                    [Limit(watched, WORST_LATENCY, 1000), Limit(watched, FAILED, 0)],
                    expected="SELECT 0 WHERE false", result=DIFFERENCES, reset="", sizes=(0.25,), repetitions=1,
                    tables=tables)


WORKLOADS = [
    workload("add_cents", "pgbench while a NOT NULL column is added"),
    workload("widen_id", "pgbench while a key goes from int to bigint"),
    workload("partition_orders", "pgbench while a table is partitioned"),
]
