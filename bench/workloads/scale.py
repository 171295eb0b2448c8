"""Speed and memory at ten times the usual size."""

from ..contenders import AMOUNTS, DST, chunk_job, run_dml
from ..model import Comparison, Contender, Flat, Limit, Workload
from ..probes import WORKER_MEMORY, under_old_snapshot, with_worker_memory

SIZES = (1, 10)


def flat_and_lean(contender: Contender) -> list[Comparison]:
    watched = with_worker_memory(contender)
    return [Flat(watched, 0.85), Limit(watched, WORKER_MEMORY, 64)]


WORKLOADS = [
    Workload("scale-copy", "Copy, no index", flat_and_lean(chunk_job()), AMOUNTS, setup=DST, sizes=SIZES,
             repetitions=3),

    Workload("scale-purge", "Purge under an old snapshot",
             flat_and_lean(under_old_snapshot(run_dml("DELETE FROM src WHERE qty > 100"))),
             "SELECT * FROM src WHERE qty <= 100", result="TABLE src", reset="", changes_source=True, sizes=SIZES,
             repetitions=1),
]
