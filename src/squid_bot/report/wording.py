"""Figures and causes in words, alike in the picture and the weekly report."""

from collections.abc import Callable
from typing import NamedTuple

from squid_bot.clock import HOUR, MINUTE
from squid_bot.report.figures import Estimate

Unit = Callable[[float], str]
UNKNOWN = "n/a"


class IdleCause(NamedTuple):
    name: str
    remedy: str = ""


_CAUSES = {
    "no-work": IdleCause("empty queue", "Queue more issues."),
    "backlog": IdleCause("PR backlog", "Speed up the checks, or raise `max_open_prs`."),
    "budget-reserved": IdleCause("budget held by other runs", "Raise `max_day_usd`, or lower `max_run_usd`."),
    "day-budget": IdleCause("daily budget", "Raise `max_day_usd`, or use a cheaper agent."),
    "usage-limit": IdleCause("usage limit", "Add a second agent, or a larger plan."),
    "max-usage": IdleCause("usage share", "Raise `max_usage`, or add a second agent."),
    "box-red": IdleCause("box RED", "`box-status` names what overloads the machine."),
    "box-yellow": IdleCause("box YELLOW", "Raise `heavy_slots` if there are cores to spare, or add a machine."),
    "ramp": IdleCause("launch spacing", "Lower `ramp_seconds`."),
    "paused": IdleCause("paused", "`squid-bot resume` ends a pause."),
    "stop-file": IdleCause("stop file", "Remove the stop file."),
    "failures": IdleCause("failing runs", "`squid-bot logs` shows why they failed."),
    "logged-out": IdleCause("agent logged out", "`squid-bot doctor` checks each login."),
}


def cause(key: str) -> IdleCause:
    return _CAUSES.get(key) or IdleCause(key.replace("-", " "))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.2g}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def dollars(usd: float) -> str:
    return f"${usd:,.2f}"


def hours(count: float) -> str:
    return f"{number(count)} h" if count >= 1 or not count else seconds(count * HOUR)


def seconds(count: float) -> str:
    return f"{number(count)} s" if count < 2 * MINUTE else f"{number(count / MINUTE)} min"


def minutes(count: float) -> str:
    return f"{number(count)} min"


def figure(value: Estimate | float | None, unit: Unit) -> str:
    if isinstance(value, Estimate):
        return unit(value.value) if value.exact else f"≈ {unit(value.value)}"
    return UNKNOWN if value is None else unit(value)


def interval(value: Estimate | float | None, unit: Unit) -> str:
    """Empty for what is exact."""
    return f"{unit(value.low)} to {unit(value.high)}" if isinstance(value, Estimate) and not value.exact else ""
