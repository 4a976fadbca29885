"""Keeps the channel going. Each step has its own thread, so a slow hook, counter or forge delays no reply."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from squid_bot.clock import MINUTE
from squid_bot.errors import SquidError
from squid_bot.phone.channel import Channel
from squid_bot.redaction import redact
from squid_bot.store.ledger import Ledger

LONGEST_BACKOFF_SECONDS = 5 * MINUTE
FAREWELL_SECONDS = 20  # for a step's last round; what it leaves undone stays stored


class _Repeater(threading.Thread):
    """Outlives any fault of its step."""

    def __init__(
        self, step: Callable[[], None], seconds: float, ledger: Ledger, nudge: threading.Event | None = None
    ) -> None:
        super().__init__(daemon=True)
        self._step = step
        self._seconds = seconds
        self._ledger = ledger
        self._nudge = nudge or threading.Event()
        self._finishing = False

    def run(self) -> None:
        faults = 0
        while True:
            self._nudge.clear()
            is_last = self._finishing
            faults = 0 if _survive(self._step, self._ledger) else min(faults + 1, 16)
            if is_last:
                return
            self._nudge.wait(min(self._seconds * 2**faults, LONGEST_BACKOFF_SECONDS))

    def finish(self) -> None:
        """After one more round."""
        self._finishing = True
        self._nudge.set()


def _survive(step: Callable[[], None], ledger: Ledger) -> bool:
    try:
        step()
    except Exception as error:
        cause = str(error) if isinstance(error, SquidError) else f"{type(error).__name__}: {error}"
        with suppress(Exception):  # the fault may be the store's
            ledger.add_unless_repeated("fault", None, f"the phone channel: {redact(cause)}")
        return False
    return True


@contextmanager
def serving(channel: Channel) -> Iterator[None]:
    """What waited is taken in before the block starts, and what the block's end leaves to tell is sent."""
    ledger, ended = channel.fleet.store.ledger, threading.Event()
    _survive(channel.catch_up, ledger)
    _survive(channel.questions.follow, ledger)  # before any sending, to recall what was answered meanwhile

    def listen(topic: str) -> None:
        if not ended.is_set():
            channel.listen(topic, follow=True, wanted=lambda: not ended.is_set())

    listeners = [_Repeater(partial(listen, topic), 0.5, ledger) for topic in channel.topics]
    writers = [
        _Repeater(channel.questions.follow, 1, ledger),
        _Repeater(channel.raise_alerts, 10, ledger),
        _Repeater(channel.digests.send_if_due, 30, ledger),
    ]
    senders = [
        _Repeater(channel.send_to_phone, 1, ledger, channel.outbox.news),
        _Repeater(channel.send_to_hook, 2, ledger),
        _Repeater(channel.write_notes, 2, ledger),
    ]
    for thread in (*listeners, *writers, *senders):
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for listener in listeners:  # not waited for: each is blocked on its connection, and acts on nothing more
            listener.finish()
        _finish(writers)
        _finish(senders)


def _finish(threads: list[_Repeater]) -> None:
    for thread in threads:
        thread.finish()
    for thread in threads:
        thread.join(FAREWELL_SECONDS)
