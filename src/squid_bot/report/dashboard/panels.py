"""What each panel shows."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.axes import Axes

from squid_bot.clock import HOUR
from squid_bot.report import wording
from squid_bot.report.dashboard.marks import line, stack, whiskers
from squid_bot.report.dashboard.theme import BLUE, GREY, INK, ORANGE, PALE, PINK, SKY, VERMILION
from squid_bot.report.estimates import Estimate, estimate_in
from squid_bot.report.model import Day, FleetDay, RunCounts
from squid_bot.report.span import Span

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
    Panel("Main was red", _red, lambda span: span.fleet_total("main_red_hours"), 44, time_unit=HOUR),
    Panel(
        "Rework after a merge",
        _rework,
        lambda span: span.fleet_total("repairs") or span.fleet_total("reverts"),
        44,
        counts=True,
    ),
)
