"""`dashboard.svg`: headlines and panels on a page, or each panel alone. Only this module imports matplotlib.

All measures are pixels from the page's top left. The picture is drawn light, and carries a style sheet that turns it
dark for a reader who prefers that. The series' colours are from Okabe and Ito's palette for colour-blind readers. Red
is never set against green.
"""

import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from squid_bot.clock import HOUR, MINUTE
from squid_bot.report import wording
from squid_bot.report.figures import Estimate, Span, estimate_in
from squid_bot.report.model import Day, FleetDay, Metrics, RunCounts, short
from squid_bot.report.summaries import Headline, fleet_headlines, forge_headlines
from squid_bot.text import counted, one_line, printable

PAPER, INK, MUTED, GRID, SHADE = "#ffffff", "#1f2328", "#59636e", "#dde2e7", "#eff2f5"
BLUE, SKY, ORANGE, VERMILION, PINK = "#0072b2", "#8ccbf0", "#f0b429", "#c4500a", "#cc79a7"
GREY, PALE = "#8c959f", "#cfd6dd"

DARK = {
    PAPER: "#0d1117",
    INK: "#f0f6fc",
    MUTED: "#9ea7b3",
    GRID: "#2a313c",
    SHADE: "#1a212b",
    BLUE: "#2f86c9",
    SKY: "#a5d8f7",
    VERMILION: "#e0661b",
    GREY: "#78828e",
    PALE: "#414a56",
}

STYLE = {
    "svg.fonttype": "none",  # text stays text: small, searchable, and in any script
    "svg.hashsalt": "squid-bot",  # the same figures give the same file
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 12,
    "text.color": INK,
    "figure.facecolor": PAPER,
    "axes.facecolor": "none",
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": GRID,
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
    "legend.frameon": False,
    "legend.handlelength": 1.1,
    "legend.handletextpad": 0.45,
    "legend.columnspacing": 1.1,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.5,
    "legend.labelcolor": MUTED,
}

Series = tuple[str, str, Sequence[float]]  # its name, colour and values
HALF_WIDTH = 0.38
WHISKER_ROOM = 1.4
MOST_DAYS_WITH_GAPS = 100  # beyond this, the gaps between bars would be all there is to see

WIDTH, MARGIN, SCALE_WIDTH = 900, 24, 52
TITLE_HEIGHT, HEADLINES_HEIGHT, PANEL_HEADING, PANEL_FOOT, NOTE_HEIGHT = 76, 84, 32, 26, 18
SMALL_WIDTH, SMALL_HEIGHT = 360, 200  # of a panel alone
MOST_DATES = 10
TIME_UNITS = ((HOUR, " h"), (MINUTE, " min"), (1, " s"))
POINTS_AN_INCH = 72  # so that a point is a pixel
_DRAWING = threading.Lock()  # matplotlib's style is the whole process's


def dark_style_sheet() -> str:
    rules = (
        f'[style*="{part}: {light}"]{{{part}:{dark}!important}}'
        for light, dark in DARK.items()
        for part in ("fill", "stroke")
    )
    return f"@media (prefers-color-scheme: dark){{{''.join(rules)}}}"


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


IDLE_COLOURS = (PALE, ORANGE, VERMILION)  # for the largest causes


class Panel(NamedTuple):
    title: str
    draw: Callable[[Axes, Span], None]
    has_data: Callable[[Span], object]
    height: int = 70  # pixels
    unit: wording.Unit = wording.number
    counts: bool = False  # so its scale has whole numbers only
    time_unit: int | None = None  # the seconds in 1 of its values, for a scale that chooses its own unit


def _merges(axes: Axes, span: Span) -> None:
    origins = [day.merged_by_class for day in span.days]
    stack(
        axes,
        [
            ("this fleet", BLUE, [origin.bot for origin in origins]),
            ("other agents", SKY, [origin.agent for origin in origins]),
            ("automation", GREY, [origin.automation for origin in origins]),
            ("people", ORANGE, [origin.other for origin in origins]),
        ],
    )


def _runs(axes: Axes, span: Span) -> None:
    runs = [day.runs or RunCounts() for day in span.days]
    recovered = [day.detail.reruns.passed if day.detail else 0 for day in span.days]
    stack(
        axes,
        [
            ("passed", BLUE, [max(0, it.success - again) for it, again in zip(runs, recovered, strict=True)]),
            ("passed on a rerun", SKY, recovered),
            ("failed", VERMILION, [it.failure for it in runs]),
            ("cancelled", GREY, [it.cancelled for it in runs]),
            ("skipped or other", PALE, [max(0, it.total - it.success - it.failure - it.cancelled) for it in runs]),
        ],
    )


def _waits(axes: Axes, span: Span) -> None:
    for name, figure, colour, marker in (("median", "wait_median", BLUE, "o"), ("p90", "wait_p90", VERMILION, "^")):
        waits = [estimate_in(day.detail, figure) for day in span.days]
        line(axes, name, colour, marker, [wait.value if wait else None for wait in waits])
        whiskers(axes, waits, colour)


def _minutes_per_merge(day: Day) -> Estimate | None:
    minutes = estimate_in(day.detail, "runner_min_est")
    return minutes.times(1 / day.merged) if minutes and day.merged else None


def _minutes(axes: Axes, span: Span) -> None:
    costs = [_minutes_per_merge(day) for day in span.days]
    stack(axes, [("", BLUE, [cost.value if cost else 0 for cost in costs])])
    whiskers(axes, costs)


def _fleet(span: Span) -> list[FleetDay]:
    return [day.fleet or FleetDay() for day in span.days]


def _slots(axes: Axes, span: Span) -> None:
    days, named = _fleet(span), dict(zip(span.idle_hours, IDLE_COLOURS, strict=False))
    idle = [
        (f"idle: {wording.cause(key).name}", colour, [day.idle_hours.get(key, 0) for day in days])
        for key, colour in named.items()
    ]
    rest = [sum(hours for key, hours in day.idle_hours.items() if key not in named) for day in days]
    stack(axes, [("working", BLUE, [day.worked_hours for day in days]), *idle, ("other", GREY, rest)])


def _spend(axes: Axes, span: Span) -> None:
    stack(axes, [("", BLUE, [day.spend_usd / day.merges if day.merges else 0 for day in _fleet(span)])])


def _pressure(axes: Axes, span: Span) -> None:
    days = [day.pressure_worst_hour for day in _fleet(span)]
    signals = [("CPU", "cpu", BLUE, "o"), ("memory", "memory", VERMILION, "^"), ("disk", "io", PINK, "s")]
    if not any(day.keys() - {"load"} for day in days):
        signals = [("load for each core", "load", BLUE, "o")]
    for name, signal, colour, marker in signals:
        line(axes, name, colour, marker, [day.get(signal) for day in days])


def _red(axes: Axes, span: Span) -> None:
    stack(axes, [("", VERMILION, [day.main_red_hours for day in _fleet(span)])])


def _rework(axes: Axes, span: Span) -> None:
    days = _fleet(span)
    stack(axes, [("repairs", ORANGE, [day.repairs for day in days]), ("reverts", INK, [day.reverts for day in days])])


PANELS = (
    Panel("Merged PRs", _merges, lambda span: span.merged, 110, counts=True),
    Panel("Workflow runs", _runs, lambda span: span.runs, 110, counts=True),
    Panel(
        "CI queue wait", _waits, lambda span: any(estimate_in(d.detail, "wait_p90") for d in span.days), 90, time_unit=1
    ),
    Panel("Runner minutes for a merged PR", _minutes, lambda span: any(span.minutes_per_merge or ())),
    Panel("Workers' time", _slots, lambda span: span.slot_use is not None, 90, time_unit=HOUR),
    Panel("Spend for a merged PR", _spend, lambda span: span.usd_per_merge, 60, wording.dollars),
    Panel(
        "Host pressure in the worst hour",
        _pressure,
        lambda span: any(day.pressure_worst_hour for day in span.fleet),
        unit=lambda value: f"{value:g}%",
    ),
    Panel("Base branch was red", _red, lambda span: span.fleet_total("main_red_hours"), 44, time_unit=HOUR),
    Panel(
        "Rework after a merge",
        _rework,
        lambda span: span.fleet_total("repairs") or span.fleet_total("reverts"),
        44,
        counts=True,
    ),
)


def draw(metrics: Metrics, dates: Sequence[date]) -> bytes:
    """The last of the dates is today."""
    return _svg(lambda: Page(metrics, Span(metrics, dates)).figure, f"Dashboard of {metrics.repo}")


def draw_each(span: Span) -> dict[str, bytes]:
    """By their titles, the panels that have data, each narrow enough for a phone."""
    return {it.title: _svg(partial(_alone, it, span), it.title) for it in PANELS if it.has_data(span)}


def _svg(make: Callable[[], Figure], title: str) -> bytes:
    svg = io.StringIO()
    with _DRAWING, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's own fonts draw the text
        make().savefig(svg, format="svg", metadata={"Title": _plain(title), "Date": None, "Creator": None})
    text = re.sub(r'width="([\d.]+)pt" height="([\d.]+)pt"', r'width="\1" height="\2"', svg.getvalue(), count=1)
    return text.replace("</style>", f"{dark_style_sheet()}</style>", 1).encode()


def _alone(panel: Panel, span: Span) -> Figure:
    inches = SMALL_WIDTH / POINTS_AN_INCH, SMALL_HEIGHT / POINTS_AN_INCH
    figure = Figure(inches, dpi=POINTS_AN_INCH, facecolor="none", layout="tight")
    axes = figure.add_subplot()
    panel.draw(axes, span)
    _add_scale(axes, panel._replace(height=SMALL_HEIGHT // 2))
    _add_dates(axes, span.dates, MOST_DATES // 2)
    handles, names = axes.get_legend_handles_labels()
    if names:
        axes.legend(handles, map(_plain, names), loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure


class Page:
    def __init__(self, metrics: Metrics, span: Span) -> None:
        self._span = span
        rows = [row for row in (forge_headlines(span), fleet_headlines(span)) if row]
        panels, notes = [panel for panel in PANELS if panel.has_data(span)], notes_on(span)
        heights = [PANEL_HEADING + panel.height + PANEL_FOOT for panel in panels]
        self._height = TITLE_HEIGHT + HEADLINES_HEIGHT * len(rows) + sum(heights) + NOTE_HEIGHT * len(notes) + MARGIN
        self.figure = Figure((WIDTH / POINTS_AN_INCH, self._height / POINTS_AN_INCH), dpi=POINTS_AN_INCH)
        self._top = 0
        self._add_title(metrics)
        for row in rows:
            self._add_headlines(row)
        for panel in panels:
            self._add_panel(panel)
        for note in notes:
            self._top += NOTE_HEIGHT
            self._write(MARGIN, 4, note, 12, MUTED)

    def _write(self, left: float, down: float, text: str, size: int, colour: str, weight: str = "normal") -> None:
        place = (left / WIDTH, 1 - (self._top + down) / self._height)
        self.figure.text(*place, _plain(text), size=size, color=colour, weight=weight)

    def _add_title(self, metrics: Metrics) -> None:
        dates = self._span.dates
        facts = [f"{short(dates[0])} to {short(dates[-1])}, {dates[-1].year} (UTC)"]
        facts += [f"{counted(metrics.open_prs, 'PR')} open"] if metrics.open_prs is not None else []
        facts += [f"updated {metrics.updated:%H:%M}"] if metrics.updated else []
        self._write(MARGIN, 38, one_line(metrics.title or metrics.repo, 64), 22, INK, "bold")
        self._write(MARGIN, 59, "  ·  ".join(facts), 13, MUTED)
        self._top += TITLE_HEIGHT

    def _add_headlines(self, row: Sequence[Headline]) -> None:
        for position, headline in enumerate(row):
            left = MARGIN + position * (WIDTH - 2 * MARGIN) / len(row)
            self._write(left, 18, headline.name, 13, MUTED)
            self._write(left, 47, headline.value, 26, INK, "bold")
            self._write(left, 65, one_line(headline.note, 30), 11, MUTED)
        self._top += HEADLINES_HEIGHT

    def _add_panel(self, panel: Panel) -> None:
        self._write(MARGIN, PANEL_HEADING - 11, panel.title, 14, INK, "bold")
        self._top += PANEL_HEADING + panel.height
        left, width = MARGIN + SCALE_WIDTH, WIDTH - 2 * MARGIN - SCALE_WIDTH
        box = (left / WIDTH, 1 - self._top / self._height, width / WIDTH, panel.height / self._height)
        axes = self.figure.add_axes(box)
        panel.draw(axes, self._span)
        _add_scale(axes, panel)
        _add_dates(axes, self._span.dates, MOST_DATES)
        handles, names = axes.get_legend_handles_labels()
        if names:
            axes.legend(handles, map(_plain, names), loc="lower right", bbox_to_anchor=(1, 1), ncols=len(names))
        self._top += PANEL_FOOT


def _add_scale(axes: Axes, panel: Panel) -> None:
    top = axes.dataLim.ymax * 1.06 or 1
    factor, suffix = 1.0, ""
    if panel.time_unit:
        size, suffix = next((unit for unit in TIME_UNITS if top * panel.time_unit >= 2 * unit[0]), TIME_UNITS[-1])
        factor = panel.time_unit / size
    locator = MaxNLocator(panel.height // 30 + 1, integer=panel.counts, steps=[1, 2, 5, 10])
    ticks = locator.tick_values(0, top * factor)
    axes.set_yticks([tick / factor for tick in ticks], [panel.unit(tick) + suffix for tick in ticks])
    axes.set_ylim(0, top)


def _add_dates(axes: Axes, dates: Sequence[date], most: int) -> None:
    today = len(dates) - 1
    step = next(step for step in (1, 2, 3, 7, 14, 28, 56, 91) if len(dates) <= step * most)
    ticks = range(today, -1, -step)
    axes.set_xticks(ticks, ["today*" if day == today else short(dates[day]) for day in ticks])
    axes.set_xlim(-0.6, today + 0.6)
    axes.axvspan(today - 0.5, today + 0.5, color=SHADE, linewidth=0, zorder=0)


def notes_on(span: Span) -> list[str]:
    notes = ["* Today is incomplete."]
    if span.sampled:
        notes[0] += " Counts are exact. Waits and runner minutes are sampled: ranges and whiskers are 95% intervals."
    if span.unread:
        notes.append(f"Not yet counted, so missing above: {counted(span.unread, 'day')}. The next report goes on.")
    elif span.unmeasured:
        notes.append(f"Waits and minutes are still missing for {counted(span.unmeasured, 'day')}.")
    elif not (span.merged or span.runs):
        notes.insert(0, "No pull request was merged and no workflow ran in these days.")
    return notes


def _plain(text: str) -> str:
    """Without the characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "", printable(text))
