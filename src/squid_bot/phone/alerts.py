"""Faults that the owner should hear of, once each."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import HOUR, MINUTE, duration
from squid_bot.phone.fleet import Fleet
from squid_bot.phone.mailbag import LOUD, Letter, Mailbag
from squid_bot.store.store import LIVE
from squid_bot.store.table import Table
from squid_bot.text import counted

SERVER_TROUBLE = "ntfy"
MAIN_RED = "main-red"
LONG_LIMIT_SECONDS = HOUR
STARVED_SECONDS = 30 * MINUTE
HEALED_SECONDS = 10 * MINUTE  # a fault that is back sooner is the same one
# The gate's causes that the owner chose, or that have an alert of their own.
_ALREADY_KNOWN = ("paused", "stop-file", "no-workers", "failures", "logged-out", "usage-limit")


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


def present(fleet: Fleet) -> Iterator[Alert]:
    """What is wrong now."""
    yield from _agents(fleet)
    if (failures := fleet.store.controls.get().failures_in_a_row) >= fleet.failure_streak:
        yield Alert("failures", f"{failures} runs in a row have failed", "Nothing launches until you send `resume`.")
    if fleet.store.main.get().health == "red":
        yield Alert(MAIN_RED, "Main is red", "Only its repairs merge until it is green again.")
    if disk := fleet.disk_trouble():
        yield Alert("disk-full", "A disk is almost full", f"{disk}. Nothing launches until there is room.")
    else:
        yield from _starved(fleet)


def _agents(fleet: Fleet) -> Iterator[Alert]:
    for agent in fleet.store.agents.all():
        left = agent.until - fleet.clock.now()
        if agent.trouble == "logged_out":
            yield Alert("logged-out", f"{agent.name} is logged out", f"{agent.reason}. Log it in again.", agent.name)
        elif agent.trouble == "usage_limit" and left > 0:
            message = f"{agent.reason}. It is tried again in {duration(left)}."
            patience = 0 if left > LONG_LIMIT_SECONDS else LONG_LIMIT_SECONDS  # short ones can follow each other
            yield Alert("usage-limit", f"{agent.name} is at its usage limit", message, agent.name, patience)


def _starved(fleet: Fleet) -> Iterator[Alert]:
    gate, title = fleet.store.gate.get(), "Work is queued, and nothing runs"
    behind_red_main = gate.cause == "backlog" and fleet.store.main.get().health == "red"
    if fleet.store.controls.get().paused:
        return
    if not fleet.is_launching():
        if waiting := [item for item in fleet.store.items.on(LIVE) if item.state != "asking"]:
            message = f"`squid-bot up` is not running, with {counted(len(waiting), 'issue')} in hand."
            yield Alert("starved", title, message, patience=STARVED_SECONDS)
    elif gate.starved_since and gate.cause not in _ALREADY_KNOWN and not behind_red_main:
        starved_for = fleet.clock.now() - gate.starved_since
        if starved_for >= STARVED_SECONDS:
            yield Alert("starved", title, f"For {duration(starved_for)}: {gate.reason or 'no reason is known'}.")


class Alerts:
    def __init__(self, fleet: Fleet, outbox: Mailbag) -> None:
        self._fleet = fleet
        self._outbox = outbox
        self._standings = Table(fleet.store.database, "alert", _Standing, key=lambda standing: standing.key)

    def follow(self, alerts: Iterable[Alert]) -> None:
        """Given all that is wrong now, tells what is news."""
        wrong = {f"{alert.kind}:{alert.subject}": alert for alert in alerts}
        for key, alert in wrong.items():
            self._stands(key, alert)
        for standing in self._standings.all():
            if standing.key not in wrong and not self._may_still_stand(standing):
                self._is_gone(standing)

    def _stands(self, key: str, alert: Alert) -> None:
        now, before = self._fleet.clock.now(), self._standings.get(key)
        since, told = (before.since, before.told) if before else (now, False)
        after = _Standing(key, since, told or now - since >= alert.patience)
        if after != before:
            with self._fleet.store.transaction():
                self._standings.put(after)
                if after.told and not told:
                    self._outbox.post(Letter(alert.kind, alert.title, alert.message, LOUD))

    def _may_still_stand(self, standing: _Standing) -> bool:
        return standing.key.startswith(MAIN_RED) and self._fleet.store.main.get().health == "unknown"

    def _is_gone(self, standing: _Standing) -> None:
        now = self._fleet.clock.now()
        if standing.gone_since is None:
            self._standings.put(replace(standing, gone_since=now))
        elif now - standing.gone_since >= HEALED_SECONDS:
            self._standings.delete(standing.key)
