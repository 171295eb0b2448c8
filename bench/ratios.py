"""Turns runs into ratios, and ratios into a Markdown table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from statistics import median

from .model import GROWTH, WAL, Comparison, Flat, Limit, Measures, Versus, Workload
from .results import Result, Runs, Size


def significant(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 or number == round(number) else f"{number:#.3g}".rstrip(".")


@dataclass(frozen=True)
class Figure:
    values: list[float]
    unit: str
    capped: bool = False

    @classmethod
    def of(cls, runs: list[Measures], unit: str) -> "Figure":
        return cls([run[unit] for run in runs if unit in run], unit, any("capped" in run for run in runs))

    @property
    def median(self) -> float:
        return median(self.values)

    def brief(self) -> str:
        return str(Figure([self.median], self.unit, self.capped))

    def __str__(self) -> str:
        factor, unit = (1000, "ms") if self.unit == "s" and self.median < 1 else (1, self.unit)
        low, middle, high = (significant(factor * pick) for pick in (min(self.values), self.median, max(self.values)))
        if self.capped:
            return f"stopped at {middle} {unit}"
        return f"{middle} {unit}".replace(" %", "%") + (f" ({low}–{high})" if low != high else "")


def cell(runs: list[Measures], unit: str) -> str:
    """The median, for a column that is headed Time, WAL or Growth."""
    figure = Figure.of(runs, unit)
    return figure.brief().removesuffix(" of WAL").removesuffix(" growth") if figure.values else ""


@dataclass(frozen=True)
class Ratio:
    workload: Workload
    rows: int
    comparison: Comparison
    ours: Figure
    peer_name: str
    peer: Figure
    target: float | None
    runs: Runs

    @property
    def value(self) -> float:
        return self.peer.median / self.ours.median if self.ours.median > 0 else inf

    @property
    def is_met(self) -> bool:
        return self.target is not None and self.value >= self.target

    def __str__(self) -> str:
        if isinstance(self.comparison, Limit):
            return ""
        return ("> " if self.peer.capped else "") + (f"{self.value:.2f}" if self.value < 10 else f"{self.value:.0f}")

    def side(self, name: str, figure: Figure) -> list[str]:
        runs = self.runs.get(name, []) if figure.unit == "s" else []
        return [name, str(figure), cell(runs, WAL), cell(runs, GROWTH)]

    def cells(self) -> list[str]:
        target = "" if isinstance(self.comparison, Limit) else f"{self.target or 0:.3g}, "
        return [self.workload.title, f"{self.rows:,}" if self.rows else "",
                *self.side(self.comparison.ours.name, self.ours), *self.side(self.peer_name, self.peer), str(self),
                "" if self.target is None else target + ("met" if self.is_met else "**missed**")]


def best_peer(versus: Versus, runs: Runs) -> tuple[str, Figure] | None:
    figures = [(peer.name, Figure.of(runs.get(peer.name, []), versus.unit)) for peer in versus.peers]
    measured = [(name, figure) for name, figure in figures if figure.values]
    return min(measured, key=lambda each: each[1].median) if measured else None


def time_per_row(flat: Flat, size: Size) -> Figure:
    return Figure([run["s"] * 1e9 / size["rows"] for run in size["runs"].get(flat.ours.name, [])], "ns a row")


def compare(workload: Workload, comparison: Comparison, size: Size, smallest: Size) -> Ratio | None:
    """None where a side was not measured."""
    runs = size["runs"].get(comparison.ours.name, [])
    target: float | None
    if isinstance(comparison, Flat):
        ours, target = time_per_row(comparison, size), comparison.target
        peer = None if size is smallest else (f"{smallest['rows']:,} rows", time_per_row(comparison, smallest))
    elif isinstance(comparison, Limit):
        ours, target = Figure.of(runs, comparison.unit), 1
        peer = "the limit", Figure([comparison.bound], comparison.unit)
    else:
        ours, target = Figure.of(runs, comparison.unit), comparison.target
        peer = best_peer(comparison, size["runs"])
    if not (peer and peer[1].values and ours.values):
        return None
    return Ratio(workload, size["rows"], comparison, ours, *peer, target, size["runs"])


def ratios_of(workload: Workload, result: Result) -> Iterator[Ratio]:
    for size in result["sizes"]:
        for comparison in workload.comparisons:
            if ratio := compare(workload, comparison, size, result["sizes"][0]):
                yield ratio


def markdown(header: list[str], body: Iterable[list[str]]) -> str:
    rows = [header, *body]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def table(ratios: Iterable[Ratio]) -> str:
    return markdown(["Workload", "Rows", "pg_stride", "Ours", "WAL", "Growth", "Against", "Theirs", "WAL", "Growth",
                     "Ratio", "Target"], (ratio.cells() for ratio in ratios))
