"""What is yet to be told. A letter is stored with the change that it reports, and goes only once it was delivered."""

import threading
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.redaction import redact
from squid_bot.text import printable

Route = Literal["phone", "hook"]
QUIET, NORMAL, LOUD = 2, 3, 4  # ntfy's priorities
REPLY = "reply"  # the kind that is for the phone alone
GIVE_UP_SECONDS = 7 * DAY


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


class Envelope(Struct, frozen=True):
    id: int
    route: Route
    letter: Letter
    written_at: float
    failures: int = 0
    not_before: float = 0


class Mailbag:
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
