"""One merge at a time in a repository. The lock is tried, and never awaited."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from squid_bot.forge.protocol import Stale

COURTESY_SECONDS = 2


class Contended(Stale):
    """Another pull request has merged since this one was read, or is merging now."""


class MergeLock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._approached_at: dict[int, float] = {}
        self.count = 0  # goes up as a merge begins and as it ends, so a reading can tell whether it is out of date

    @property
    def is_about_to_be_taken(self) -> bool:
        """Then other pull requests' turns hold back for a moment, rather than all read the forge for one merge."""
        return any(time.monotonic() - at < COURTESY_SECONDS for at in list(self._approached_at.values()))

    def is_current(self, count: int) -> bool:
        return count == self.count and not self._lock.locked()

    @contextmanager
    def approached_by(self, number: int) -> Iterator[None]:
        self._approached_at[number] = time.monotonic()
        try:
            yield
        finally:
            del self._approached_at[number]

    @contextmanager
    def held(self, count_when_read: int) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise Contended("another pull request is merging")
        try:
            if self.count != count_when_read:
                raise Contended("another pull request has merged")
            self.count += 1
            try:
                yield
            finally:
                self.count += 1
        finally:
            self._lock.release()
