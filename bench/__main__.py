"""Times pg_stride beside its peers."""

import argparse
import shlex
import sys
import time

from . import results
from .model import Workload
from .ratios import Figure, Ratio, ratios_of, table
from .runner import FAILURES, Effort, Runner
from .session import Session
from .workloads import GROUPS

FEWEST_ROWS = 1000


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {group}: {' '.join(each.name for each in members)}" for group, members in GROUPS.items())
    parser = argparse.ArgumentParser(prog="bench", description=__doc__, epilog=f"groups and workloads:\n{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", help="groups or workloads (default: all)")
    add("--rows", type=int, default=2_000_000, help="the size that each workload scales (default: %(default)s)")
    add("--repetitions", type=int, default=3, help="most runs of each contender (default: %(default)s)")
    add("--patience", type=float, default=6, help="seconds to spend on repeating one (default: %(default)s)")
    add("--cap", type=float, default=120, help="stop a run after this many seconds (default: %(default)s)")
    add("--ours", action="store_true", help="run no peers and save nothing, for profiling")
    add("--no-save", action="store_true", help=f"leave {results.RESULTS_FILE.name} alone")
    options = parser.parse_intermixed_args()

    known = {*GROUPS, *(each.name for members in GROUPS.values() for each in members)}
    if strangers := sorted(set(options.names) - known):
        parser.error(f"no group or workload is named {', '.join(strangers)}; --help lists them")
    if min(options.rows, options.repetitions, options.cap) <= 0:
        parser.error("--rows, --repetitions and --cap must be positive")
    return options


def measure_size(runner: Runner, workload: Workload, rows: int) -> results.Size | None:
    """None after a failure, which should not cost the other workloads their run."""
    print(workload.name + (f", {rows:,} rows" if rows else ""), flush=True)
    try:
        runs = runner.measure(workload, rows)
    except FAILURES as error:
        runner.fail(workload.name, error)
        return None
    for name, measures in runs.items():
        figures = (str(Figure.of(measures, unit)) for unit in measures[0] if unit != "capped")
        print(f"    {name:<35} {', '.join(figures)}", flush=True)
    return {"rows": rows, "runs": runs}


def measure_group(runner: Runner, workloads: list[Workload], options: argparse.Namespace) -> results.Results:
    """The results of the workloads that succeeded at every size."""
    command = "make bench" + (f" BENCH={shlex.quote(' '.join(sys.argv[1:]))}" if sys.argv[1:] else "")
    machine = results.describe_machine(runner.session)
    sizes: dict[str, list[results.Size]] = {workload.name: [] for workload in workloads}
    complete: results.Results = {}

    # Size by size, so that src is built once for each.
    for scale in sorted({scale for workload in workloads for scale in workload.sizes}):
        rows = max(FEWEST_ROWS, round(scale * options.rows)) if scale else 0
        for workload in workloads:
            if scale in workload.sizes and (size := measure_size(runner, workload, rows)):
                sizes[workload.name].append(size)
                if len(sizes[workload.name]) == len(workload.sizes):
                    complete[workload.name] = {"command": command, "machine": machine, "sizes": sizes[workload.name]}
                    if not (options.ours or options.no_save):
                        results.save(workload.name, complete[workload.name])
    return complete


def main() -> None:
    options = parse_arguments()
    ratios: list[Ratio] = []
    durations: list[str] = []

    with Session() as session:
        session.query("CREATE EXTENSION pg_stride")
        runner = Runner(session, Effort(options.repetitions, options.patience, options.cap, options.ours))
        for group, members in GROUPS.items():
            chosen = [each for each in members if not options.names or {group, each.name} & set(options.names)]
            if not chosen:
                continue
            start = time.monotonic()
            complete = measure_group(runner, chosen, options)
            durations.append(f"{group} {time.monotonic() - start:.0f} s")
            print(f"-- {durations[-1]}\n", flush=True)
            ratios += [ratio for each in chosen if each.name in complete
                       for ratio in ratios_of(each, complete[each.name])]

    if ratios:
        print(table(ratios), end="\n\n")
    print("Time taken:", ", ".join(durations))
    if runner.failures:
        sys.exit(f"Failed: {'; '.join(runner.failures)}")


if __name__ == "__main__":
    main()
