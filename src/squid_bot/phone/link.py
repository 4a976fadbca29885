"""Whether the server can be used now (reachable, not rate-limiting, proven private), and how far it has been read."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct, field

from squid_bot.api.history import Notebook
from squid_bot.api.operator import Operator
from squid_bot.clock import HOUR, MINUTE
from squid_bot.errors import Refused, SquidError
from squid_bot.phone.letters import SERVER_TROUBLE, Alert
from squid_bot.phone.ntfy import Message, Ntfy, RateLimited, Tokens, WrongToken, faults_of
from squid_bot.text import listing

OVERLAP_SECONDS = HOUR  # read again each time, in case the server's clock stepped back

PROBE_SECONDS = 10 * MINUTE
LONGEST_BACKOFF_SECONDS = 2 * MINUTE  # in which ntfy's default limit refills enough for a whole probe
OUTAGE_PATIENCE_SECONDS = 15 * MINUTE


class TopicCursor(Struct, frozen=True):
    """A time, not a message's id: given an id that has expired, the server replays its whole cache."""

    topic: str
    since: int
    handled: dict[str, int] = field(default_factory=dict)  # the ids from then on, with their times


class _Record(Struct, frozen=True):
    tainted: bool = False  # found unsafe, so what it holds may be forged and what was sent may have been read


class Cursors:
    """Each repository on the phone keeps its own, to store with a message's effect. What any has handled, all have."""

    def __init__(self, notebooks: Sequence[Notebook]) -> None:
        self._tables = {it: it.table("cursor", TopicCursor, key=lambda cursor: cursor.topic) for it in notebooks}
        self._records = [notebook.cell("link", _Record) for notebook in notebooks]

    def since(self, topic: str) -> int | None:
        cursor = self._together(topic)
        return cursor.since if cursor else None

    def start_at(self, topic: str, instant: int) -> None:
        for table in self._tables.values():
            table.put(TopicCursor(topic, instant))

    def is_new(self, topic: str, message: Message) -> bool:
        cursor = self._together(topic)
        return cursor is not None and _is_new_to(cursor, message)

    @contextmanager
    def handling(self, notebook: Notebook, topic: str, message: Message) -> Iterator[bool]:
        """The transaction that makes the message's effect. Gives whether that has yet to be made."""
        with notebook.transaction():
            cursor = self._tables[notebook].get(topic) or TopicCursor(topic, message.time)
            since = max(cursor.since, message.time - OVERLAP_SECONDS)
            self._tables[notebook].put(_from_then_on(topic, since, {**cursor.handled, message.id: message.time}))
            yield _is_new_to(cursor, message)

    def agree(self, topic: str) -> None:
        """So that a message stays handled even if the repository that it was for leaves."""
        together = self._together(topic)
        for table in self._tables.values():
            if together and table.get(topic) != together:
                table.put(together)

    def _together(self, topic: str) -> TopicCursor | None:
        cursors = [cursor for table in self._tables.values() if (cursor := table.get(topic))]
        handled = {key: time for cursor in cursors for key, time in cursor.handled.items()}
        return _from_then_on(topic, max(cursor.since for cursor in cursors), handled) if cursors else None

    @property
    def is_tainted(self) -> bool:
        return any(record.get().tainted for record in self._records)

    def set_tainted(self, tainted: bool) -> None:
        for record in self._records:
            record.put(_Record(tainted))


def _from_then_on(topic: str, since: int, handled: dict[str, int]) -> TopicCursor:
    return TopicCursor(topic, since, {key: time for key, time in handled.items() if time >= since})


def _is_new_to(cursor: TopicCursor, message: Message) -> bool:
    return message.time >= cursor.since and message.id not in cursor.handled


class Unsafe(Refused):
    def __init__(self, faults: Sequence[str]) -> None:
        super().__init__(
            f"the ntfy server is not private, so nothing from it is obeyed: {listing(faults, 3)}. "
            "Start it with the config that `comms-bot setup` writes."
        )


class Link:
    """Any thread may report a failure. Only one calls `tend`."""

    def __init__(self, operator: Operator, cursors: Cursors, renew_buttons: Callable[[], None]) -> None:
        self._operator = operator
        self._cursors = cursors
        self._renew_buttons = renew_buttons
        self._lock = threading.Lock()
        self._failures = 0
        self._not_before = 0.0
        self._probe_at = 0.0
        self._secrets = operator.config.comms.secret_paths(operator.config_path)
        self.server = Ntfy(operator.config.comms, Tokens.read(self._secrets))
        self.trusted = False
        self.fault: SquidError | None = None

    @property
    def usable(self) -> bool:
        return self.trusted and self._operator.clock.awake() >= self._not_before

    @property
    def can_warn(self) -> bool:
        """Whether the box can still post, although nothing else may use the server."""
        return isinstance(self.fault, Unsafe) or (isinstance(self.fault, WrongToken) and self.fault.account != "box")

    def alerts(self) -> list[Alert]:
        fault = self.fault
        if fault is None or self.usable:
            return []
        patience = 0 if isinstance(fault, Unsafe | WrongToken) else OUTAGE_PATIENCE_SECONDS
        return [
            Alert(
                SERVER_TROUBLE,
                "The phone cannot be heard",
                str(fault),
                type(fault).__name__,
                patience,
                is_about_all=True,
            )
        ]

    def tend(self) -> None:
        """Probes at the start, after each break, and now and then."""
        now = self._operator.clock.awake()
        if isinstance(self.fault, WrongToken) and (tokens := Tokens.read(self._secrets)) != self.server.tokens:
            self.server, self._not_before = Ntfy(self._operator.config.comms, tokens), 0
        if now >= self._not_before and (not self.trusted or now >= self._probe_at):
            try:
                self._probe()
            except SquidError as fault:
                self.fail(fault)

    def _probe(self) -> None:
        if faults := faults_of(self.server):
            raise Unsafe(faults)
        self._place_cursors()
        if self.fault and not self.trusted:
            self._operator.notebook.log("phone", "the ntfy server is in use again")
        self.trusted, self.fault, self._probe_at = True, None, self._operator.clock.awake() + PROBE_SECONDS

    def _place_cursors(self) -> None:
        """What was posted before the first start, or while anyone could post, is never obeyed."""
        settings, tainted = self._operator.config.comms, self._cursors.is_tainted
        topics = (settings.commands_topic, settings.answers_topic)
        if unread := [topic for topic in topics if tainted or self._cursors.since(topic) is None]:
            start = self.server.time() + tainted  # times are whole seconds, and this one may hold a forgery
            for topic in unread:
                self._cursors.start_at(topic, start)
            if tainted:
                self._renew_buttons()
            self._cursors.set_tainted(False)  # last, so that a kill before it has all of this done again

    def fail(self, fault: SquidError) -> None:
        is_news = type(fault) is not type(self.fault)
        with self._lock:
            self.trusted = self.trusted and isinstance(fault, RateLimited)
            self.fault, self._not_before = fault, self._retry_at(fault)
        if isinstance(fault, Unsafe):
            self._cursors.set_tainted(True)
        self._operator.notebook.log_fault(str(fault))
        if is_news and isinstance(fault, Unsafe | WrongToken):
            self._operator.controls.wake()  # so that `up` prints it now

    def _retry_at(self, fault: SquidError) -> float:
        now = self._operator.clock.awake()
        if isinstance(fault, WrongToken):
            return now + PROBE_SECONDS
        if isinstance(fault, Unsafe):
            return now + LONGEST_BACKOFF_SECONDS
        if now < self._not_before:  # another thread met the same break
            return self._not_before
        self._failures = self._failures + 1 if now - self._not_before < LONGEST_BACKOFF_SECONDS else 0
        return now + min(2.0 ** min(self._failures, 10), LONGEST_BACKOFF_SECONDS)
