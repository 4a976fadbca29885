"""The channel's work, as repeated steps. Each has its own thread, so a slow hook, counter or forge delays no reply."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timezone
from functools import partial

import msgspec
from msgspec.structs import replace

from squid_bot.api.history import Notebook
from squid_bot.api.operator import Operator
from squid_bot.clock import MINUTE, duration
from squid_bot.errors import Refused, ServiceError, SquidError, UsageError
from squid_bot.files import is_locked, locked
from squid_bot.phone import letters
from squid_bot.phone.commands import Commands
from squid_bot.phone.errands import Errands
from squid_bot.phone.letters import REFUSAL, REPLY, SERVER_TROUBLE, Alerts, Envelope, Letter, LetterQueue
from squid_bot.phone.link import Cursors, Link, Unsafe
from squid_bot.phone.ntfy import Message, faults_bearing_on
from squid_bot.phone.programs import output_of
from squid_bot.phone.questions import Notes, PhoneQuestions
from squid_bot.phone.recap import Recaps
from squid_bot.redaction import redact

LATE_SECONDS = 5 * MINUTE

LONGEST_BACKOFF_SECONDS = 5 * MINUTE
HURRIED_FAREWELL_SECONDS = 2
LOOP = "comms"
FAREWELL_SECONDS = 20  # for a step's last round; what it leaves undone stays stored


class Channel:
    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.outbox = LetterQueue(operator)
        self.questions = PhoneQuestions(operator, self.outbox)
        self.digests = Recaps(operator, self.outbox)
        self._alerts = Alerts(operator, self.outbox)
        self.errands = Errands(operator, self.outbox)
        self._commands = Commands(operator, self.outbox, self.questions, self.errands)
        self._cursors = Cursors(operator.notebook)
        self._notes = Notes(operator) if operator.pulls.others_read_along else None
        self.link = (
            Link(operator, self._cursors, self.questions.renew_buttons) if operator.config.comms.server else None
        )
        self.topics = (operator.config.comms.commands_topic, operator.config.comms.answers_topic) if self.link else ()

    def catch_up(self) -> None:
        """Takes in what the owner sent while nothing listened."""
        if self.link:
            self.link.tend()
        for topic in self.topics:
            self.listen(topic, follow=False)

    def listen(self, topic: str, follow: bool, wanted: Callable[[], bool] = lambda: True) -> None:
        link, since = self.link, self._cursors.since(topic)
        if link is None or since is None or not link.usable:
            return
        try:
            for message in link.server.messages(topic, since, follow):
                if not (link.trusted and wanted()):
                    return
                if self._cursors.is_new(topic, message):
                    _require_private(link, topic)
                    self.receive(topic, message)
        except SquidError as fault:
            if wanted():
                link.fail(fault)

    def receive(self, topic: str, message: Message) -> None:
        """The cursor is stored with the effect or the errand, so a kill neither loses nor repeats one."""
        with self.operator.notebook.transaction():
            if not self._cursors.is_new(topic, message):
                return
            self._cursors.advance(topic, message)
            self._act_on(topic, message)
        self.outbox.news.set()
        self.errands.news.set()
        self.questions.wake_if_due()

    def _act_on(self, topic: str, message: Message) -> None:
        try:
            if topic == self.operator.config.comms.commands_topic:
                self._commands.obey(message)
            else:
                self.questions.tap(message.message)
        except (Refused, UsageError) as refusal:
            self.outbox.post(Letter(REPLY, REFUSAL, str(refusal)))

    def raise_alerts(self) -> None:
        self._alerts.follow([*letters.current_alerts(self.operator), *(self.link.alerts() if self.link else ())])

    def write_notes(self) -> None:
        if self._notes:
            self._notes.follow()

    def send_to_phone(self) -> None:
        """A server that is not private is told that, and nothing else."""
        if (link := self.link) is None:
            return
        link.tend()
        for envelope in self.outbox.due("phone"):
            if link.usable or (link.can_warn and envelope.letter.kind == SERVER_TROUBLE):
                self._publish(link, envelope)

    def _publish(self, link: Link, envelope: Envelope) -> None:
        letter, age = envelope.letter, self.operator.clock.now() - envelope.written_at
        if age >= LATE_SECONDS:
            letter = replace(letter, message=f"(From {duration(age)} ago.) {letter.message}")
        try:
            link.server.publish(letter)
        except (Refused, ServiceError) as fault:
            if isinstance(fault, ServiceError) and link.trusted:
                link.fail(fault)
            else:
                self.outbox.postpone(envelope, str(fault))
        else:
            self.outbox.delivered(envelope)

    def send_to_hook(self) -> None:
        hook = self.operator.config.comms.hook
        if hook is None:
            return
        for envelope in self.outbox.due("hook"):
            try:
                output_of(hook, self.operator.folder, self._as_json(envelope))
            except Refused as failure:
                self.outbox.postpone(envelope, f"the [comms] hook failed: {failure}")
            else:
                self.outbox.delivered(envelope)

    def _as_json(self, envelope: Envelope) -> bytes:
        letter, at = envelope.letter, datetime.fromtimestamp(int(envelope.written_at), timezone.utc)
        fields = {"id": envelope.id, "repository": self.operator.name, "at": at, "kind": letter.kind}
        return msgspec.json.encode({**fields, "title": letter.title, "message": letter.message}) + b"\n"


def _require_private(link: Link, topic: str) -> None:
    """Rights can change without a restart, so the last probe says too little about this message."""
    if faults := faults_bearing_on(link.server, topic):
        raise Unsafe(faults)


class _Repeater(threading.Thread):
    """Outlives any fault of its step."""

    def __init__(
        self, step: Callable[[], None], seconds: float, notebook: Notebook, nudge: threading.Event | None = None
    ) -> None:
        super().__init__(daemon=True)
        self._step = step
        self._seconds = seconds
        self._notebook = notebook
        self._nudge = nudge or threading.Event()
        self._finishing = False

    def run(self) -> None:
        faults = 0
        while True:
            self._nudge.clear()
            is_last = self._finishing
            faults = 0 if _survive(self._step, self._notebook) else min(faults + 1, 16)
            if is_last:
                return
            self._nudge.wait(min(self._seconds * 2**faults, LONGEST_BACKOFF_SECONDS))

    def finish(self) -> None:
        """After one more round."""
        self._finishing = True
        self._nudge.set()


def _survive(step: Callable[[], None], notebook: Notebook) -> bool:
    try:
        step()
    except Exception as error:
        cause = str(error) if isinstance(error, SquidError) else f"{type(error).__name__}: {error}"
        with suppress(Exception):  # the fault may be the store's
            notebook.log_fault(f"the phone channel: {redact(cause)}")
        return False
    return True


@contextmanager
def serving(channel: Channel, is_hurried: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """What waited is taken in before the block starts, and what the block's end leaves to tell is sent."""
    notebook, ended = channel.operator.notebook, threading.Event()
    _survive(channel.catch_up, notebook)
    _survive(channel.questions.follow, notebook)  # before any sending, to recall what was answered meanwhile

    def listen(topic: str) -> None:
        if not ended.is_set():
            channel.listen(topic, follow=True, wanted=lambda: not ended.is_set())

    listeners = [_Repeater(partial(listen, topic), 0.5, notebook) for topic in channel.topics]
    writers = [
        _Repeater(channel.questions.follow, 1, notebook),
        _Repeater(channel.errands.run, 30, notebook, channel.errands.news),
        _Repeater(channel.raise_alerts, 10, notebook),
        _Repeater(channel.digests.send_if_due, 30, notebook),
    ]
    senders = [
        _Repeater(channel.send_to_phone, 1, notebook, channel.outbox.news),
        _Repeater(channel.send_to_hook, 2, notebook),
        _Repeater(channel.write_notes, 2, notebook),
    ]
    for thread in (*listeners, *writers, *senders):
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for listener in listeners:  # not waited for: each is blocked on its connection, and acts on nothing more
            listener.finish()
        for threads in (writers, senders):
            _finish(threads, HURRIED_FAREWELL_SECONDS if is_hurried() else FAREWELL_SECONDS)


def _finish(threads: list[_Repeater], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.finish()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def is_served(operator: Operator) -> bool:
    return is_locked(operator.paths.loop_lock(LOOP))


def held(operator: Operator) -> AbstractContextManager[int]:
    """One process at a time has the channel."""
    return locked(operator.paths.loop_lock(LOOP))


@contextmanager
def beside_the_fleet(operator: Operator, is_hurried: Callable[[], bool]) -> Iterator[None]:
    """Serves the phone during the block. If a `comms-bot run` does that already, takes over when it ends."""
    channel = Channel(operator)
    if not is_served(operator):
        with held(operator), serving(channel, is_hurried):
            yield
        return
    ended = threading.Event()

    def take_over() -> None:
        with held(operator):
            if not ended.is_set():
                with serving(channel):
                    ended.wait()

    threading.Thread(target=take_over, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
