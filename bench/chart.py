"""The README's chart: a bar for each ratio, on a logarithmic scale, with a mark at its target."""

from html import escape
from math import ceil, floor, log2

from .ratios import Ratio

WIDTH, PLOT_LEFT, PLOT_RIGHT = 900, 480, 850
TOP, ROW_HEIGHT, BAR_HEIGHT = 64, 24, 14
INK, GREY, GRID, FASTER, SLOWER = "#1f2328", "#59636e", "#e1e4e8", "#336791", "#c9622b"


def text(x: float, y: float, words: str, colour: str = INK, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" {more}>{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.0f} {top:.0f}V{bottom:.0f}" stroke="{colour}" stroke-width="{width}"/>'


class Axis:
    """Whole powers of two that span 1, every ratio and every target."""

    def __init__(self, ratios: list[Ratio]) -> None:
        powers = [log2(value) for ratio in ratios for value in (ratio.value, ratio.target or 1)]
        self.low, self.high = floor(min(*powers, 0)), ceil(max(*powers, 1))

    def x(self, value: float) -> float:
        return PLOT_LEFT + (log2(value) - self.low) / (self.high - self.low) * (PLOT_RIGHT - PLOT_LEFT)

    def draw(self, bottom: int) -> list[str]:
        ticks = [2.0**power for power in range(self.low, self.high + 1)]
        return [part for tick in ticks for part in (
            upright(self.x(tick), TOP, bottom, GREY if tick == 1 else GRID),
            text(self.x(tick), TOP - 6, f"{tick:.3g}×", GREY, 'text-anchor="middle"'))]


def bar(ratio: Ratio, axis: Axis, top: int) -> list[str]:
    left, right = sorted((axis.x(1), axis.x(ratio.value)))
    target, baseline = axis.x(ratio.target or 1), top + BAR_HEIGHT - 3
    return [text(12, baseline, f"{ratio.workload.title}, {ratio.comparison.ours.name.removeprefix('dml, ')}"),
            text(PLOT_LEFT - 12, baseline, ratio.peer_name, GREY, 'text-anchor="end"'),
            f'<rect x="{left:.0f}" y="{top}" width="{max(right - left, 1):.0f}" height="{BAR_HEIGHT}" '
            f'fill="{FASTER if ratio.value >= 1 else SLOWER}"/>',
            upright(target, top - 2, top + BAR_HEIGHT + 2, INK, 2),
            text(max(right, target) + 6, baseline, f"{ratio}×")]


def chart(ratios: list[Ratio], notes: list[str]) -> str:
    axis = Axis(ratios)
    bottom = TOP + ROW_HEIGHT * len(ratios) + 8
    height = bottom + 16 * len(notes) + 16
    parts = [f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
             text(12, 22, "How many times faster pg_stride is than its fastest peer", more='font-size="16"'),
             text(12, 40, "Ratio of median times; the black mark is the target", GREY),
             *axis.draw(bottom)]
    for number, ratio in enumerate(ratios):
        parts += bar(ratio, axis, TOP + 8 + ROW_HEIGHT * number)
    parts += [text(12, bottom + 20 + 16 * number, note, GREY, 'font-size="11"') for number, note in enumerate(notes)]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
                      'font-family="Helvetica, Arial, sans-serif" font-size="12">', *parts, "</svg>\n"])
