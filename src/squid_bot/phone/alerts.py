"""Faults that the owner should hear of, once each."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.api.views import Cause, IssueState, Overview
from squid_bot.clock import HOUR, MINUTE, duration
from squid_bot.phone.mailbag import LOUD, Letter, Mailbag
from squid_bot.text import counted

SERVER_TROUBLE = "ntfy"
MAIN_RED = "main-red"
LONG_LIMIT_SECONDS = HOUR
STARVED_SECONDS = 30 * MINUTE
HEALED_SECONDS = 10 * MINUTE  # a fault that is back sooner is the same one
# The gate's causes that the owner chose, or that have an alert of their own.
_ALREADY_KNOWN = (Cause.PAUSED, Cause.STOP_FILE, Cause.NO_WORKERS, Cause.FAILURES, Cause.LOGGED_OUT, Cause.USAGE_LIMIT)


class Alert(NamedTuple):
    kind: str
    title: str
    message: str
    subject: str = ""  # tells two faults of one kind apart
    patience: float = 0  # how long it must last to be worth telling


class _Standing(Struct, frozen=True):
    key: str
    since: float
    told: bool = False
    gone_since: float | None = None


def present(operator: Operator) -> Iterator[Alert]:
    """What is wrong now."""
    fleet, now = operator.status.overview(), operator.clock.now()
    yield from _agents(fleet, now)
    if fleet.is_failing:
        title = f"{fleet.control.failures_in_a_row} runs in a row have failed"
        yield Alert("failures", title, "Nothing launches until you send `resume`.")
    if fleet.main == "red":
        yield Alert(MAIN_RED, "Main is red", "Only its repairs merge until it is green again.")
    if disk := operator.status.disk_trouble():
        yield Alert("disk-full", "A disk is almost full", f"{disk}. Nothing launches until there is room.")
    elif not fleet.control.paused:
        yield from _starved(fleet, now)


def _agents(fleet: Overview, now: float) -> Iterator[Alert]:
    for agent in fleet.agents:
        left = agent.until - now
        if agent.trouble == "logged_out":
            yield Alert("logged-out", f"{agent.name} is logged out", f"{agent.reason}. Log it in again.", agent.name)
        elif agent.trouble == "usage_limit" and left > 0:
            message = f"{agent.reason}. It is tried again in {duration(left)}."
            patience = 0 if left > LONG_LIMIT_SECONDS else LONG_LIMIT_SECONDS  # short ones can follow each other
            yield Alert("usage-limit", f"{agent.name} is at its usage limit", message, agent.name, patience)


def _starved(fleet: Overview, now: float) -> Iterator[Alert]:
    gate, title = fleet.gate, "Work is queued, and nothing runs"
    behind_red_main = gate.cause == Cause.BACKLOG and fleet.main == "red"
    if not fleet.is_launching or fleet.silent_since:
        if waiting := [entry for entry in fleet.issues if entry.state != IssueState.ASKING]:
            fate = "has not been heard from" if fleet.silent_since else "is not running"
            message = f"`squid-bot up` {fate}, with {counted(len(waiting), 'issue')} in hand."
            yield Alert("starved", title, message, patience=STARVED_SECONDS)
    elif gate.starved_since and gate.cause not in _ALREADY_KNOWN and not behind_red_main:
        starved_for = now - gate.starved_since
        if starved_for >= STARVED_SECONDS:
            yield Alert("starved", title, f"For {duration(starved_for)}: {gate.reason or 'no reason is known'}.")


class Alerts:
    def __init__(self, operator: Operator, outbox: Mailbag) -> None:
        self._operator = operator
        self._outbox = outbox
        self._standings = operator.notebook.table("alert", _Standing, key=lambda standing: standing.key)

    def follow(self, alerts: Iterable[Alert]) -> None:
        """Given all that is wrong now, tells what is news."""
        wrong = {f"{alert.kind}:{alert.subject}": alert for alert in alerts}
        for key, alert in wrong.items():
            self._stands(key, alert)
        for standing in self._standings.all():
            if standing.key not in wrong and not self._may_still_stand(standing):
                self._is_gone(standing)

    def _stands(self, key: str, alert: Alert) -> None:
        now, before = self._operator.clock.now(), self._standings.get(key)
        since, told = (before.since, before.told) if before else (now, False)
        after = _Standing(key, since, told or now - since >= alert.patience)
        if after != before:
            with self._operator.notebook.transaction():
                self._standings.put(after)
                if after.told and not told:
                    self._outbox.post(Letter(alert.kind, alert.title, alert.message, LOUD))

    def _may_still_stand(self, standing: _Standing) -> bool:
        return standing.key.startswith(MAIN_RED) and self._operator.status.overview().main == "unknown"

    def _is_gone(self, standing: _Standing) -> None:
        now = self._operator.clock.now()
        if standing.gone_since is None:
            self._standings.put(replace(standing, gone_since=now))
        elif now - standing.gone_since >= HEALED_SECONDS:
            self._standings.delete(standing.key)
