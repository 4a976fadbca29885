"""Lays the headlines and the panels out on a page, 900 pixels wide. All measures are pixels from its top left."""

import io
import re
import warnings
from collections.abc import Sequence
from datetime import date

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from squid_bot.clock import HOUR, MINUTE
from squid_bot.report.dashboard import theme
from squid_bot.report.dashboard.panels import PANELS, Panel
from squid_bot.report.dates import short
from squid_bot.report.headlines import Headline, fleet_headlines, forge_headlines
from squid_bot.report.model import Metrics
from squid_bot.report.span import Span
from squid_bot.text import counted, one_line, printable

WIDTH, MARGIN, SCALE_WIDTH = 900, 24, 52
TITLE_HEIGHT, HEADLINES_HEIGHT, PANEL_HEADING, PANEL_FOOT, NOTE_HEIGHT = 76, 84, 32, 26, 18
MOST_DATES = 10
TIME_UNITS = ((HOUR, " h"), (MINUTE, " min"), (1, " s"))
POINTS_AN_INCH = 72  # so that a point is a pixel


def draw(metrics: Metrics, dates: Sequence[date]) -> bytes:
    """The last of the dates is today."""
    span, svg = Span(metrics, dates), io.StringIO()
    with matplotlib.style.context(["default", theme.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's own fonts draw the text
        about = {"Title": _plain(f"Dashboard of {metrics.repo}"), "Date": None, "Creator": None}
        Page(metrics, span).figure.savefig(svg, format="svg", metadata=about)
    text = re.sub(r'width="([\d.]+)pt" height="([\d.]+)pt"', r'width="\1" height="\2"', svg.getvalue(), count=1)
    return text.replace("</style>", f"{theme.dark_style_sheet()}</style>", 1).encode()


class Page:
    def __init__(self, metrics: Metrics, span: Span) -> None:
        self._span = span
        rows = [row for row in (forge_headlines(span), fleet_headlines(span)) if row]
        panels, notes = [panel for panel in PANELS if panel.has_data(span)], _notes(span)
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
            self._write(MARGIN, 4, note, 12, theme.MUTED)

    def _write(self, left: float, down: float, text: str, size: int, colour: str, weight: str = "normal") -> None:
        place = (left / WIDTH, 1 - (self._top + down) / self._height)
        self.figure.text(*place, _plain(text), size=size, color=colour, weight=weight)

    def _add_title(self, metrics: Metrics) -> None:
        dates = self._span.dates
        facts = [f"{short(dates[0])} to {short(dates[-1])}, {dates[-1].year} (UTC)"]
        facts += [f"{counted(metrics.open_prs, 'PR')} open"] if metrics.open_prs is not None else []
        facts += [f"updated {metrics.updated:%H:%M}"] if metrics.updated else []
        self._write(MARGIN, 38, one_line(metrics.title or metrics.repo, 64), 22, theme.INK, "bold")
        self._write(MARGIN, 59, "  ·  ".join(facts), 13, theme.MUTED)
        self._top += TITLE_HEIGHT

    def _add_headlines(self, row: Sequence[Headline]) -> None:
        for position, headline in enumerate(row):
            left = MARGIN + position * (WIDTH - 2 * MARGIN) / len(row)
            self._write(left, 18, headline.name, 13, theme.MUTED)
            self._write(left, 47, headline.value, 26, theme.INK, "bold")
            self._write(left, 65, one_line(headline.note, 30), 11, theme.MUTED)
        self._top += HEADLINES_HEIGHT

    def _add_panel(self, panel: Panel) -> None:
        self._write(MARGIN, PANEL_HEADING - 11, panel.title, 14, theme.INK, "bold")
        self._top += PANEL_HEADING + panel.height
        left, width = MARGIN + SCALE_WIDTH, WIDTH - 2 * MARGIN - SCALE_WIDTH
        box = (left / WIDTH, 1 - self._top / self._height, width / WIDTH, panel.height / self._height)
        axes = self.figure.add_axes(box)
        panel.draw(axes, self._span)
        _add_scale(axes, panel)
        _add_dates(axes, self._span.dates)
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


def _add_dates(axes: Axes, dates: Sequence[date]) -> None:
    today = len(dates) - 1
    step = next(step for step in (1, 2, 3, 7, 14, 28, 56) if len(dates) <= step * MOST_DATES)
    ticks = range(today, -1, -step)
    axes.set_xticks(ticks, ["today*" if day == today else short(dates[day]) for day in ticks])
    axes.set_xlim(-0.6, today + 0.6)
    axes.axvspan(today - 0.5, today + 0.5, color=theme.SHADE, linewidth=0, zorder=0)


def _notes(span: Span) -> list[str]:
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
