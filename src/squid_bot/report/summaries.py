"""The figures in brief: the headlines of the dashboard and the command, and `report.md`, which compares two weeks."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import NamedTuple

from squid_bot.report import wording as say
from squid_bot.report.figures import Estimate, Span
from squid_bot.report.model import Metrics, days_ending, short
from squid_bot.text import counted, one_line

DAYS_NEEDED = 15  # two weeks and today
FULL = 0.9  # a slot use above which the number of workers is what limits the fleet
Figure = Estimate | float | None


class Headline(NamedTuple):
    name: str
    value: str
    note: str = ""


def forge_headlines(span: Span) -> list[Headline]:
    median, p90, minutes = span.wait(0.5), span.wait(0.9), span.minutes_per_merge
    runs = "1 run" if span.runs == 1 else f"{span.runs:,} runs"
    recovered = f"{span.reruns.passed:,} on a rerun"
    return [
        Headline("Merged PRs", f"{span.merged:,}", f"{span.merged_by_fleet:,} by this fleet"),
        Headline("Runs that passed", say.figure(span.pass_rate, say.percent), f"{runs}, {recovered}"),
        Headline("Queue wait, median", say.figure(median, say.seconds), say.interval(median, say.seconds)),
        Headline("Queue wait, p90", say.figure(p90, say.seconds), say.interval(p90, say.seconds)),
        Headline("CI for a merged PR", say.figure(minutes, say.minutes), say.interval(minutes, say.minutes)),
    ]


def fleet_headlines(span: Span) -> list[Headline]:
    if not span.fleet:
        return []
    runs, repairs, reverts = (int(span.fleet_total(name) or 0) for name in ("runs", "repairs", "reverts"))
    idle = next((f"most idle: {say.cause(key).name}" for key in span.idle_hours), "")
    spend = span.spend_caveat or f"{say.figure(span.fleet_total('spend_usd'), say.dollars)} in all"
    return [
        Headline("Agent time", say.figure(span.fleet_total("agent_hours"), say.hours), counted(runs, "run")),
        Headline("Slot use", say.figure(span.slot_use, say.percent), idle),
        Headline("Spend for a merged PR", say.figure(span.usd_per_merge, say.dollars), spend),
        Headline("Base branch was red", say.figure(span.fleet_total("main_red_hours"), say.hours)),
        Headline("Rework", f"{repairs + reverts:,}", f"{counted(repairs, 'repair')}, {counted(reverts, 'revert')}"),
    ]


class TableRow(NamedTuple):
    name: str
    of: Callable[[Span], Figure]
    unit: say.Unit = say.number


FORGE_ROWS = (
    TableRow("Merged PRs", lambda span: span.merged),
    TableRow("Merged by this fleet", lambda span: span.merged_by_fleet),
    TableRow("Workflow runs", lambda span: span.runs),
    TableRow("Runs that passed", lambda span: span.pass_rate, say.percent),
    TableRow("Reruns", lambda span: span.reruns.runs),
    TableRow("Queue wait, median", lambda span: span.wait(0.5), say.seconds),
    TableRow("Queue wait, p90", lambda span: span.wait(0.9), say.seconds),
    TableRow("Runner minutes for a merged PR", lambda span: span.minutes_per_merge),
)
FLEET_ROWS = (
    TableRow("Agent time", lambda span: span.fleet_total("agent_hours"), say.hours),
    TableRow("Slot use", lambda span: span.slot_use, say.percent),
    TableRow("Spend", lambda span: span.spend, say.dollars),
    TableRow("Spend for a merged PR", lambda span: span.usd_per_merge, say.dollars),
    TableRow("Base branch was red", lambda span: span.fleet_total("main_red_hours"), say.hours),
    TableRow("Repairs of the base branch", lambda span: span.fleet_total("repairs")),
    TableRow("Reverts", lambda span: span.fleet_total("reverts")),
)


def weekly_report(metrics: Metrics, today: date) -> str:
    dates = days_ending(today, DAYS_NEEDED)
    before, week, so_far = Span(metrics, dates[:7]), Span(metrics, dates[7:14]), Span(metrics, dates[14:])
    parts = [
        f"# {_text(metrics.title or metrics.repo)}: {short(dates[7])} to {short(dates[13])}, {dates[13].year} (UTC)",
        f"**The limit that cost most:** {costliest_limit(week)}",
        _comparison(week, before, so_far),
        *_caveats(Span(metrics, dates)),
        "## Reruns by workflow",
        _reruns(week),
        *(("## Idle time by cause", _idle(week)) if week.idle_hours else ()),
    ]
    return "\n\n".join(parts) + "\n"


def costliest_limit(week: Span) -> str:
    """With the fleet's own data, what kept workers idle longest. Without, what held up CI's results longest."""
    if week.slot_use is not None and week.slot_use >= FULL:
        return f"the number of workers. They were busy {say.percent(week.slot_use)} of the time. Raise `max_workers`."
    if week.idle_hours:
        key, idle = next(iter(week.idle_hours.items()))
        cause = say.cause(key)
        return f"{_text(cause.name)}, which left workers idle for {say.hours(idle)}. {cause.remedy}".strip()
    queued = (week.total("queue_min_est") or Estimate(0, 0, 0)).times(1 / 60)
    if week.rerun_delay_min / 60 > queued.value:
        delay = say.hours(week.rerun_delay_min / 60)
        return f"reruns, which held up results for {delay} in all. `flake-history` names the flaky jobs."
    if queued.value:
        delay = _cell(queued, say.hours)
        return f"the wait for runners, which held up results for {delay} in all. Add runners, or run less on drafts."
    return "none was measured."


def _comparison(week: Span, before: Span, so_far: Span) -> str:
    def figures(row: TableRow) -> list[Figure]:
        return [None if span.unread and row in FORGE_ROWS else row.of(span) for span in (week, before, so_far)]

    rows = []
    for row in FORGE_ROWS + FLEET_ROWS:
        now, then, today = found = figures(row)
        if any(figure is not None for figure in found):
            cells = [_cell(figure, row.unit) for figure in (now, then, today)]
            rows.append([row.name, cells[0], cells[1], _change(now, then, row.unit), cells[2]])
    return _table(["", "This week", "The week before", "Change", "Today so far"], rows)


def _cell(figure: Figure, unit: say.Unit) -> str:
    interval = say.interval(figure, unit)
    return say.figure(figure, unit) + (f" ({interval})" if interval else "")


def _change(now: Figure, then: Figure, unit: say.Unit) -> str:
    if now is None or then is None:
        return say.UNKNOWN
    new, old = (it if isinstance(it, Estimate) else Estimate(it, it, it) for it in (now, then))
    if new.low <= old.high and old.low <= new.high:
        return "none" if new.exact and old.exact else "within the margin"
    step = abs(new.value - old.value)
    size = f"{say.number(100 * step)} points" if unit is say.percent else unit(step)
    return f"{'+' if new.value > old.value else '-'}{size}"


def _caveats(span: Span) -> Iterable[str]:
    if span.sampled:
        yield "≈ marks an estimate from a sample of runs, with its 95% interval. Counts are exact."
    if owed := max(span.unread, span.unmeasured):
        yield f"Not yet read in full: {counted(owed, 'day')}. The next report goes on with them."
    if span.spend_caveat:
        yield f"Spend is approximate: {span.spend_caveat}."


def _reruns(week: Span) -> str:
    rows = [[_text(name), it.runs, it.passed, it.failed_again] for name, it in week.reruns_by_workflow.items()]
    return _table(["Workflow", "Reruns", "Passed", "Failed again"], rows) if rows else "No rerun was seen."


def _idle(week: Span) -> str:
    rows = [[_text(say.cause(key).name), say.hours(idle)] for key, idle in week.idle_hours.items()]
    return _table(["Cause", "Workers' time"], rows)


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (heading, rule, *rows))


def _text(name: str) -> str:
    """As character references, marks cannot become markup, a formula or the end of a cell."""
    return re.sub(r"[\\`*_\[\]<>&|$~#@!:]", lambda mark: f"&#{ord(mark[0])};", one_line(name, 200))
