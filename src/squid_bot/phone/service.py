"""The channel's work, as repeated steps. Each has its own thread, so a slow hook, counter or forge delays no reply."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from squid_bot.api.history import Notebook
from squid_bot.clock import MINUTE
from squid_bot.phone.channel import Channel, surviving

LONGEST_BACKOFF_SECONDS = 5 * MINUTE
HURRIED_FAREWELL_SECONDS = 2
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
    with surviving(notebook) as faults:
        step()
    return not faults


@contextmanager
def serving(channel: Channel, is_hurried: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """What waited is taken in before the block starts, and what the block's end leaves to tell is sent."""
    notebook, ended = channel.desks[0].operator.notebook, threading.Event()
    _survive(channel.catch_up, notebook)
    for desk in channel.desks:  # before any sending, to recall what was answered meanwhile
        _survive(desk.questions.follow, desk.operator.notebook)

    def listen(topic: str) -> None:
        if not ended.is_set():
            channel.listen(topic, follow=True, wanted=lambda: not ended.is_set())

    listeners = [_Repeater(partial(listen, topic), 0.5, notebook) for topic in channel.topics]
    writers = [_Repeater(channel.raise_alerts, 10, notebook)]
    senders = [_Repeater(channel.send_to_phone, 1, notebook, channel.news)]
    for desk in channel.desks:
        own = desk.operator.notebook
        writers.append(_Repeater(desk.questions.follow, 1, own))
        writers.append(_Repeater(desk.errands.run, 30, own, desk.errands.news))
        writers.append(_Repeater(desk.digests.send_if_due, 30, own))
        senders += [_Repeater(desk.send_to_hook, 2, own)] if desk.operator.config.comms.hook else []
        senders += [_Repeater(desk.write_notes, 2, own)] if desk.operator.pulls.others_read_along else []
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
