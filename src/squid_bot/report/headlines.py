"""The few figures that stand on top of the dashboard, and that the command prints."""

from typing import NamedTuple

from squid_bot.report import wording as say
from squid_bot.report.span import Span
from squid_bot.text import counted


class Headline(NamedTuple):
    name: str
    value: str
    note: str = ""


def forge_headlines(span: Span) -> list[Headline]:
    median, p90, minutes = span.wait(0.5), span.wait(0.9), span.minutes_per_merge
    recovered = f"{span.reruns.passed:,} on a rerun"
    return [
        Headline("Merged PRs", f"{span.merged:,}", f"{span.merged_by_fleet:,} by this fleet"),
        Headline("Runs that passed", say.figure(span.pass_rate, say.percent), f"{span.runs:,} runs, {recovered}"),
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
        Headline("Main was red", say.figure(span.fleet_total("main_red_hours"), say.hours)),
        Headline("Rework", f"{repairs + reverts:,}", f"{counted(repairs, 'repair')}, {counted(reverts, 'revert')}"),
    ]
