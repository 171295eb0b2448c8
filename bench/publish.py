"""Writes the saved results into docs/performance.md, and draws docs/performance.svg."""

import sys
from pathlib import Path

from . import results
from .chart import chart
from .model import Versus
from .ratios import Ratio, ratios_of, table
from .workloads import GROUPS

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
BEGIN, END = "<!-- begin results -->", "<!-- end results -->"
CHARTED_GROUPS = ("copy", "dml", "bad-rows", "files")


def tables(by_group: dict[str, list[Ratio]]) -> list[str]:
    sections: dict[str, list[Ratio]] = {"Targets": [], "Floors": [], "Other comparisons": [], "Shapes": []}
    for group, ratios in by_group.items():
        for ratio in ratios:
            other = "Shapes" if group == "shapes" else "Other comparisons"
            sections["Targets" if ratio.target else "Floors" if ratio.is_to_floor else other].append(ratio)
    return [f"### {title}\n\n{table(ratios)}" for title, ratios in sections.items() if ratios]


def is_timed_target(ratio: Ratio) -> bool:
    return isinstance(ratio.comparison, Versus) and ratio.comparison.unit == "s" and ratio.target is not None


def main() -> None:
    saved = results.load()
    if not saved:
        sys.exit("There are no results to publish; run make bench first.")
    before, begin, rest = PAGE.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        sys.exit(f"{PAGE} lacks the line {BEGIN} or {END}.")

    by_group = {group: [ratio for each in members if each.name in saved for ratio in ratios_of(each, saved[each.name])]
                for group, members in GROUPS.items()}
    machines = sorted({result["machine"] for result in saved.values()})
    commands = sorted({f"`{result['command']}`" for result in saved.values()})
    heading = f"Measured on {' and on '.join(machines)}.\nCommands: {', '.join(commands)}."
    PAGE.write_text("\n\n".join([before + BEGIN, heading, *tables(by_group), END + after]))

    if charted := [ratio for group in CHARTED_GROUPS for ratio in by_group[group] if is_timed_target(ratio)]:
        PAGE.with_suffix(".svg").write_text(chart(charted, [f"make bench on {machine}" for machine in machines]))
    if missing := [each.name for members in GROUPS.values() for each in members if each.name not in saved]:
        print("Not measured:", *missing)


if __name__ == "__main__":
    main()
