"""Writes the saved results into docs/performance.md and its picture, and all of them into results.md."""

import sys
from pathlib import Path

from . import results
from .chart import chart, finished
from .model import GROWTH, WAL, Versus, Workload
from .ratios import Ratio, cell, markdown, ratios_of, table
from .results import Results, Size
from .workloads import GROUPS
from .workloads.copy import SMALL

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
ALL_RESULTS = Path(__file__).with_name("results.md")
BEGIN, END = "<!-- begin results -->", "<!-- end results -->"
HEADLINES = ("backfill-bigint", "backfill-uuid")
CLEAR_LOSS, CLEAR_GAIN = 0.9, 1.2
WORKLOADS = {each.name: each for members in GROUPS.values() for each in members}


def headline_table(backfills: list[tuple[Workload, Size]]) -> str:
    rows = []
    for workload, size in backfills:
        for number, (name, _) in enumerate(finished(workload, size)):
            rows.append(["" if number else f"{workload.title}, {size['rows']:,} rows", name,
                         *(cell(size["runs"][name], unit) for unit in ("s", WAL, GROWTH))])
    return markdown(["Work", "Way", "Time", "WAL", "Growth"], rows)


def is_timed(ratio: Ratio) -> bool:
    return isinstance(ratio.comparison, Versus) and ratio.comparison.unit == "s"


def work_of(ratio: Ratio) -> str:
    return ratio.workload.title + (f", {ratio.rows:,} rows" if len(ratio.workload.sizes) > 1 else "")


def gains(ratios: list[Ratio]) -> str:
    """A row for each workload and peer."""
    lines: dict[tuple[str, str], list[str]] = {}
    for ratio in ratios:
        lines.setdefault((work_of(ratio), ratio.peer_name), []).append(f"{ratio} ({ratio.comparison.ours.name})")
    return markdown(["Work", "Against", "Times as fast"], [[*key, ", ".join(each)] for key, each in lines.items()])


def losses(ratios: list[Ratio]) -> str:
    return markdown(["Work", "pg_stride", "Ours", "Against", "Theirs", "Ratio"], [
        [work_of(ratio), ratio.comparison.ours.name, ratio.ours.brief(), ratio.peer_name, ratio.peer.brief(),
         str(ratio)] for ratio in ratios])


def is_main_comparison(ratio: Ratio) -> bool:
    """A target of a half or less marks a peer that does less work, such as a bare connection."""
    return is_timed(ratio) and ratio.workload is not SMALL and (ratio.target or 0) > 0.5


def sections(saved: Results, backfills: list[tuple[Workload, Size]], ratios: list[Ratio]) -> list[str]:
    compared = [ratio for ratio in ratios if is_main_comparison(ratio)]
    won = [ratio for ratio in compared if ratio.value >= CLEAR_GAIN and ratio.workload.name not in HEADLINES]
    lost = [ratio for ratio in compared if ratio.value < CLEAR_LOSS]
    parts = ["## A backfill", f"![Time, WAL and size of a backfill]({PAGE.stem}.svg)",
             headline_table(backfills)] if backfills else []

    if won:
        parts += ["## Other gains", gains(won)]
    if lost:
        parts += ["## Losses", losses(lost),
                  f"Ratios from {CLEAR_LOSS} to {CLEAR_GAIN} count as ties, and are left out of this page."]
    if SMALL.name in saved:
        parts += [f"On small inputs plain SQL wins: a copy of {ratio.rows:,} rows takes {ratio.ours.brief()} as a job, "
                  f"and {ratio.peer.brief()} as one statement." for ratio in ratios_of(SMALL, saved[SMALL.name])]
    return parts


def provenance(saved: Results) -> str:
    machines = sorted({result["machine"] for result in saved.values()})
    commands = sorted({f"`{result['command']}`" for result in saved.values()})
    return f"Measured on {' and on '.join(machines)}, by {', '.join(commands)}."


def main() -> None:
    saved = {name: result for name, result in results.load().items() if name in WORKLOADS}
    if not saved:
        sys.exit("There are no results to publish; run make bench first.")
    before, begin, rest = PAGE.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        sys.exit(f"{PAGE} lacks the line {BEGIN} or {END}.")

    ratios = [ratio for name, each in WORKLOADS.items() if name in saved for ratio in ratios_of(each, saved[name])]
    backfills = [(WORKLOADS[name], saved[name]["sizes"][0]) for name in HEADLINES if name in saved]
    PAGE.write_text("\n\n".join([before + BEGIN, *sections(saved, backfills, ratios), provenance(saved), END + after]))
    ALL_RESULTS.write_text(f"# All results\n\n{provenance(saved)}\n\n{table(ratios)}\n")
    if backfills:
        PAGE.with_suffix(".svg").write_text(chart(backfills, saved[backfills[0][0].name]["machine"]))
    if missing := [name for name in WORKLOADS if name not in saved]:
        print("Not measured:", *missing)


if __name__ == "__main__":
    main()
