"""Whether another run may start now. Pure, and it spends no tokens."""

from collections.abc import Callable
from dataclasses import dataclass

from squid_bot.clock import start_of_day
from squid_bot.config.schema import PromoterSettings
from squid_bot.fleet.budget import Purse
from squid_bot.store.launching import MAX_FAILURES_IN_A_ROW, Control, Gate
from squid_bot.store.states import Cause
from squid_bot.text import counted


@dataclass(frozen=True)
class Box:
    """The machine, with the slots that the fleet's own checks hold counted as free."""

    verdict: str = "GREEN"
    reason: str = ""
    free_slots: int = 1
    elsewhere: bool = False  # it stands for the workers on other machines, together


@dataclass(frozen=True)
class Conditions:
    now: float
    settings: PromoterSettings
    control: Control
    box: Box
    running: int = 0
    launching: int = 0
    last_launch_at: float = 0
    stop_file: str | None = None
    purse: Purse | None = None  # only if it has too little for the run that is next in line
    no_agent: Gate | None = None  # why none of the agents can be used
    backlog: int = 0  # pull requests that await work or checks
    opens_a_pr: bool = True  # about the run that is next in line
    fleet_workers: int | None = None  # the cap on all repositories together
    running_elsewhere: int = 0
    yields_to: str | None = None  # a repository with a better claim to the next launch

    @property
    def workers(self) -> int:
        return self.control.workers_or(self.settings.max_workers)


def switched_off(now: Conditions) -> Gate | None:
    if now.stop_file:
        return Gate(Cause.STOP_FILE, f"the stop file {now.stop_file} exists", paused=True)
    if now.control.paused:
        return Gate(Cause.PAUSED, "you paused the fleet; `squid-bot resume` undoes that", paused=True)
    if now.fleet_workers == 0:
        return Gate(Cause.NO_WORKERS, "max_workers in fleet.toml is 0", paused=True)
    if now.workers == 0:
        return Gate(Cause.NO_WORKERS, "the number of workers is 0", paused=True)
    return None


def failing(now: Conditions) -> Gate | None:
    if now.control.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
        return Gate(Cause.FAILURES, f"{now.control.failures_in_a_row} runs in a row have failed", paused=True)
    return None


def red_box(now: Conditions) -> Gate | None:
    return Gate(Cause.BOX_RED, f"the box is RED: {now.box.reason}", paused=True) if now.box.verdict == "RED" else None


def over_budget(now: Conditions) -> Gate | None:
    if now.purse is None or now.purse.reserved:
        return None
    reason = f"${now.purse.spent:.2f} of {now.purse.cap_in_words} is spent"
    if now.purse.left > 0:
        reason += ", and the rest is too little for an edit and its review"
    return Gate(Cause.DAY_BUDGET, reason, start_of_day(now.now, days_later=1), paused=True)


def reserved(now: Conditions) -> Gate | None:
    if now.purse is None:
        return None
    return Gate(Cause.RESERVED, f"the rest of {now.purse.cap_in_words} is reserved for runs that are going")


def no_agent(now: Conditions) -> Gate | None:
    return now.no_agent


def full(now: Conditions) -> Gate | None:
    return Gate(Cause.FULL, f"{counted(now.running, 'worker')} running") if now.running >= now.workers else None


def backlog(now: Conditions) -> Gate | None:
    if now.opens_a_pr and now.backlog >= now.settings.max_open_prs:
        return Gate(Cause.BACKLOG, f"work or checks are due on {counted(now.backlog, 'pull request')}", paused=True)
    return None


def fleet_is_full(now: Conditions) -> Gate | None:
    if now.fleet_workers is not None and now.running + now.running_elsewhere >= now.fleet_workers:
        return Gate(Cause.FLEET_FULL, f"the fleet has {counted(now.fleet_workers, 'worker')} in all, and none is free")
    return None


def anothers_turn(now: Conditions) -> Gate | None:
    if now.yields_to is None:
        return None
    reason = f"{now.yields_to} launches first" if now.yields_to else "the other repositories are being read"
    return Gate(Cause.ANOTHERS_TURN, reason, now.now + 1)


def no_host(now: Conditions) -> Gate | None:
    if now.box.elsewhere and now.launching >= now.box.free_slots:
        return Gate(Cause.NO_HOST, now.box.reason, paused=now.box.verdict != "GREEN")
    return None


def pace(now: Conditions) -> Gate | None:
    if (now.box.verdict == "YELLOW" and now.running) or not now.box.free_slots:
        return Gate(Cause.BOX_YELLOW, f"the box is YELLOW: {now.box.reason}")
    until = now.last_launch_at + now.settings.ramp_seconds
    if now.now < until or now.launching >= now.box.free_slots:
        return Gate(Cause.RAMP, "launches are spaced out, so that their load can show", max(until, now.now))
    return None


RULES: tuple[Callable[[Conditions], Gate | None], ...] = (
    switched_off,
    failing,
    red_box,
    over_budget,
    no_agent,
    no_host,
    full,
    backlog,
    reserved,
    fleet_is_full,
    anothers_turn,
    pace,
)


def gate(now: Conditions) -> Gate:
    """The first rule that objects, else an open gate."""
    return next(filter(None, (rule(now) for rule in RULES)), Gate())
