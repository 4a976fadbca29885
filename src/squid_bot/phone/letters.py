"""What the owner is yet to be told, faults included.

A letter is stored with the change that it reports, and goes only once it was delivered.
"""

import threading
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.api.views import Cause, IssueState, Overview
from squid_bot.clock import DAY, HOUR, MINUTE, duration
from squid_bot.redaction import redact
from squid_bot.text import capitalised, counted, printable

Route = Literal["phone", "hook"]
QUIET, NORMAL, LOUD = 2, 3, 4  # ntfy's priorities
REPLY = "reply"  # the kind that is for the phone alone
REFUSAL = "Nothing was changed"  # a reply's title
GIVE_UP_SECONDS = 7 * DAY

SERVER_TROUBLE = "ntfy"
LEFT_OUT = "left-out"
MAIN_RED = "main-red"
LONG_LIMIT_SECONDS = HOUR
STARVED_SECONDS = 30 * MINUTE
HEALED_SECONDS = 10 * MINUTE  # a fault that is back sooner is the same one
# The gate's causes that the owner chose, or that have an alert of their own.
_ALREADY_KNOWN = (Cause.PAUSED, Cause.STOP_FILE, Cause.NO_WORKERS, Cause.FAILURES, Cause.LOGGED_OUT, Cause.USAGE_LIMIT)


class Button(Struct, frozen=True):
    label: str
    body: str  # what a tap posts


class Letter(Struct, frozen=True):
    kind: str
    title: str
    message: str
    priority: int = NORMAL
    thread: str = ""  # a letter takes the place of an earlier one of its thread, here and on the phone
    buttons: tuple[Button, ...] = ()
    is_about_all: bool = False  # and not about the repository whose outbox it is in
    number: int | None = None  # of the issue or pull request whose page a tap opens


class Envelope(Struct, frozen=True):
    id: int
    route: Route
    letter: Letter
    written_at: float
    failures: int = 0
    not_before: float = 0


class LetterQueue:
    def __init__(self, operator: Operator) -> None:
        self._settings = operator.config.comms
        self._notebook = operator.notebook
        self._clock = operator.clock
        self._table = self._notebook.table("envelope", Envelope, key=lambda e: e.id, shelf=lambda e: e.route)
        self.news = threading.Event()  # set once a letter that should not wait has been committed

    def post(self, letter: Letter) -> None:
        buttons = tuple(replace(button, label=_safe(button.label)) for button in letter.buttons)
        letter = replace(letter, title=_safe(letter.title), message=_safe(letter.message), buttons=buttons)
        with self._notebook.transaction():
            if self._settings.server:
                self._enclose("phone", letter)
            if self._settings.hook and letter.kind != REPLY:
                self._enclose("hook", replace(letter, buttons=()))

    def _enclose(self, route: Route, letter: Letter) -> None:
        self._recall(route, letter.thread)
        self._table.put(Envelope(self._notebook.next_number("envelope"), route, letter, self._clock.now()))

    def recall(self, thread: str) -> None:
        self._recall("phone", thread)
        self._recall("hook", thread)

    def _recall(self, route: Route, thread: str) -> None:
        for envelope in self._table.on(route) if thread else ():
            if envelope.letter.thread == thread:
                self._table.delete(envelope.id)

    def waiting(self) -> list[Envelope]:
        return self._table.all()

    def due(self, route: Route) -> list[Envelope]:
        return [envelope for envelope in self._table.on(route) if envelope.not_before <= self._clock.now()]

    def delivered(self, envelope: Envelope) -> None:
        self._table.delete(envelope.id)

    def postpone(self, envelope: Envelope, fault: str) -> None:
        """One letter that cannot be delivered does not hold up the others."""
        now = self._clock.now()
        with self._notebook.transaction():
            if now - envelope.written_at >= GIVE_UP_SECONDS:
                self._table.delete(envelope.id)
                fault = f"gave up after a week on “{envelope.letter.title}”: {fault}"
            elif self._table.get(envelope.id):
                delay = min(MINUTE * 2**envelope.failures, HOUR)
                self._table.put(replace(envelope, failures=envelope.failures + 1, not_before=now + delay))
            self._notebook.log_fault(fault)


def _safe(text: str) -> str:
    return redact(printable(text))


class Alert(NamedTuple):
    kind: str
    title: str
    message: str
    subject: str = ""  # tells two faults of one kind apart
    patience: float = 0  # how long it must last to be worth telling
    is_about_all: bool = False


class _Standing(Struct, frozen=True):
    key: str
    since: float
    told: bool = False
    gone_since: float | None = None


def current_alerts(operator: Operator) -> Iterator[Alert]:
    """What is wrong now."""
    fleet, now = operator.status.overview(), operator.clock.now()
    yield from _agents(fleet, now)
    if complaint := operator.status.complaint():
        yield Alert(LEFT_OUT, "Its set-up needs you", complaint, patience=5 * MINUTE)
    if fleet.is_failing:
        title = f"{fleet.control.failures_in_a_row} runs in a row have failed"
        yield Alert("failures", title, "Nothing launches until you send `resume`.")
    if fleet.main == "red":
        yield Alert(
            MAIN_RED, f"{capitalised(fleet.base_branch)} is red", "Only its repairs merge until it is green again."
        )
    if disk := operator.status.disk_trouble():
        yield Alert(
            "disk-full", "A disk is almost full", f"{disk}. Nothing launches until there is room.", is_about_all=True
        )
    elif not fleet.control.paused:
        yield from _starved(fleet, now)


def _agents(fleet: Overview, now: float) -> Iterator[Alert]:
    for agent in fleet.agents:
        left = agent.until - now
        if agent.trouble == "logged_out":
            message = f"{agent.reason}. Log it in again."
            yield Alert("logged-out", f"{agent.name} is logged out", message, agent.name, is_about_all=True)
        elif agent.trouble == "usage_limit" and left > 0:
            message = f"{agent.reason}. It is tried again in {duration(left)}."
            patience = 0 if left > LONG_LIMIT_SECONDS else LONG_LIMIT_SECONDS  # short ones can follow each other
            yield Alert(
                "usage-limit", f"{agent.name} is at its usage limit", message, agent.name, patience, is_about_all=True
            )


def _starved(fleet: Overview, now: float) -> Iterator[Alert]:
    gate, title = fleet.gate, "Work is queued, and nothing runs"
    behind_red_main = gate.cause == Cause.BACKLOG and fleet.main == "red"
    if not fleet.is_launching or fleet.silent_since:
        if waiting := [entry for entry in fleet.issues if not IssueState(entry.state).is_parked]:
            fate = "has not been heard from" if fleet.silent_since else "is not running"
            message = f"`squid-bot up` {fate}, with {counted(len(waiting), 'issue')} in hand."
            yield Alert("starved", title, message, patience=STARVED_SECONDS)
    elif gate.starved_since and gate.cause not in _ALREADY_KNOWN and not behind_red_main:
        starved_for = now - gate.starved_since
        if starved_for >= STARVED_SECONDS:
            yield Alert("starved", title, f"For {duration(starved_for)}: {gate.reason or 'no reason is known'}.")


class Alerts:
    """Faults that the owner should hear of, once each."""

    def __init__(self, operator: Operator, outbox: LetterQueue) -> None:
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
                    self._outbox.post(
                        Letter(alert.kind, alert.title, alert.message, LOUD, is_about_all=alert.is_about_all)
                    )

    def _may_still_stand(self, standing: _Standing) -> bool:
        return standing.key.startswith(MAIN_RED) and self._operator.status.overview().main == "unknown"

    def _is_gone(self, standing: _Standing) -> None:
        now = self._operator.clock.now()
        if standing.gone_since is None:
            self._standings.put(replace(standing, gone_since=now))
        elif now - standing.gone_since >= HEALED_SECONDS:
            self._standings.delete(standing.key)
