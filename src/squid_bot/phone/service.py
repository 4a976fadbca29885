"""Keeps the channel going. Each step has its own thread, so a slow hook, counter or forge delays no reply."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from squid_bot.api.history import Notebook
from squid_bot.api.operator import Operator
from squid_bot.clock import MINUTE
from squid_bot.errors import SquidError
from squid_bot.files import is_locked, locked
from squid_bot.phone.channel import Channel
from squid_bot.redaction import redact

LONGEST_BACKOFF_SECONDS = 5 * MINUTE
HURRIED_FAREWELL_SECONDS = 2
LOOP = "comms"
FAREWELL_SECONDS = 20  # for a step's last round; what it leaves undone stays stored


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
