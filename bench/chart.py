"""The README's picture: the time, WAL and size of a backfill, by each way to do it."""

from collections.abc import Sequence
from html import escape

from .model import GROWTH, SIZE, WAL, Workload
from .ratios import Figure, significant
from .results import Size

WIDTH, LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR = 900, 170, 240, 130
ROW_HEIGHT, BAR_HEIGHT = 24, 16
INK, GREY, OURS, PEER = "#1f2328", "#59636e", "#336791", "#afb8c1"
PANELS = {"s": "Time", WAL: "WAL written", SIZE: "Table and indexes afterwards"}


def text(x: float, y: float, words: str, colour: str = INK, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" {more}>{escape(words)}</text>'


def label(size: Size, name: str, unit: str) -> str:
    value = significant(Figure.of(size["runs"][name], unit).median)
    if unit == SIZE:
        return f"{value} MB, {Figure.of(size['runs'][name], GROWTH).median:+.0f}%"
    return f"{value} {'s' if unit == 's' else 'MB'}"


def finished(workload: Workload, size: Size) -> list[tuple[str, bool]]:
    """The names of the contenders that ran to their end, peers first, and whether each is ours."""
    return [(each.name, each.ours) for each in sorted(workload.contenders(size["rows"]), key=lambda each: each.ours)
            if each.name in size["runs"] and not Figure.of(size["runs"][each.name], "s").capped]


def chart(backfills: Sequence[tuple[Workload, Size]], note: str) -> str:
    # One scale for each unit, from zero, so that the bars of different tables compare too.
    greatest = {unit: max(Figure.of(size["runs"][name], unit).median
                          for workload, size in backfills for name, _ in finished(workload, size)) for unit in PANELS}
    parts = [text(LABEL_WIDTH + PANEL_WIDTH * column, 26, title, more='font-size="15"')
             for column, title in enumerate(PANELS.values())]
    top = 30
    for workload, size in backfills:
        parts.append(text(12, top + 22, f"{workload.title}: {size['rows']:,} rows", more='font-weight="bold"'))
        top += 32
        for name, ours in finished(workload, size):
            parts.append(text(12, top + BAR_HEIGHT - 4, name, INK if ours else GREY))
            for column, unit in enumerate(PANELS):
                left = LABEL_WIDTH + PANEL_WIDTH * column
                length = LONGEST_BAR * Figure.of(size["runs"][name], unit).median / greatest[unit]
                parts += [f'<rect x="{left}" y="{top}" width="{length:.0f}" height="{BAR_HEIGHT}" '
                          f'fill="{OURS if ours else PEER}"/>',
                          text(left + length + 6, top + BAR_HEIGHT - 4, label(size, name, unit))]
            top += ROW_HEIGHT
    height = top + 32
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
                      'font-family="Helvetica, Arial, sans-serif" font-size="12">',
                      f'<rect width="{WIDTH}" height="{height}" fill="white"/>', *parts,
                      text(12, top + 18, f"Shorter is better. {note}", GREY, 'font-size="11"'), "</svg>\n"])
