"""Bars and lines, with one value for each day."""

import math
from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from squid_bot.report.dashboard.theme import INK, PAPER
from squid_bot.report.estimates import Estimate

Series = tuple[str, str, Sequence[float]]  # its name, colour and values
HALF_WIDTH = 0.38
WHISKER_ROOM = 1.4
MOST_DAYS_WITH_GAPS = 100  # beyond this, the gaps between bars would be all there is to see


def stack(axes: Axes, series: Iterable[Series]) -> None:
    """A series that is all zero is left out. Each is one path, which keeps the file small."""
    floor: Sequence[float] = ()
    for name, colour, values in series:
        floor = floor or [0] * len(values)
        if any(values):
            tops = [low + value for low, value in zip(floor, values, strict=True)]
            bars = [_bar(day, low, top) for day, (low, top) in enumerate(zip(floor, tops, strict=True)) if top > low]
            gap = 0.5 if len(values) <= MOST_DAYS_WITH_GAPS else 0
            axes.add_patch(PathPatch(Path.make_compound_path(*bars), fc=colour, ec=PAPER, lw=gap, label=name))
            floor = tops
    axes.autoscale_view()


def _bar(day: int, low: float, top: float) -> Path:
    left, right = day - HALF_WIDTH, day + HALF_WIDTH
    return Path([(left, low), (right, low), (right, top), (left, top), (left, low)], closed=True)


def line(axes: Axes, name: str, colour: str, marker: str, values: Sequence[float | None]) -> None:
    """It breaks at a day that has no value."""
    if any(value is not None for value in values):
        heights = [math.nan if value is None else value for value in values]
        size = 4.5 if len(values) <= MOST_DAYS_WITH_GAPS else 2
        axes.plot(heights, color=colour, marker=marker, markersize=size, linewidth=1.6, label=name, clip_on=False)


def whiskers(axes: Axes, estimates: Sequence[Estimate | None], colour: str = INK) -> None:
    sampled = {day: estimate for day, estimate in enumerate(estimates) if estimate and not estimate.exact}
    if sampled:
        days = [x for day in sampled for x in (day, day, math.nan)]
        ends = [y for estimate in sampled.values() for y in (estimate.low, estimate.high, math.nan)]
        # One wide interval must not flatten the panel, so it runs off the top instead.
        ceiling = WHISKER_ROOM * max(estimate.value for estimate in estimates if estimate)
        axes.add_artist(Line2D(days, ends, color=colour, linewidth=1, alpha=0.7))
        axes.update_datalim([(0, min(ceiling, max(estimate.high for estimate in sampled.values())))])
