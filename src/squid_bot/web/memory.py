"""An open tab asks twice a second. What is costly to read is remembered, so that it is read far less often."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from squid_bot.errors import NotFound, Refused, ServiceError, SquidError

T = TypeVar("T")
MOST_ENTRIES = 48
REST = 3  # after a reading that took a second, no change brings another for this many
OUTAGE_SECONDS = 30  # before a forge that failed is tried again
REFUSAL_SECONDS = 30  # at most, before what was missing is looked for again


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    version: object = None
    value: Any = None
    fault: SquidError | None = None
    rests_until: float = 0
    expires_at: float = 0

    def is_fresh(self, version: object) -> bool:
        now = time.monotonic()
        return now < self.rests_until or (version == self.version and now < self.expires_at)


class Memory:
    def __init__(self) -> None:
        self._entries = OrderedDict[Hashable, _Entry]()
        self._lock = threading.Lock()

    def recall(self, key: Hashable, version: object, seconds: float, read: Callable[[], T]) -> T:
        """It reads again when the version has changed, or after that many seconds."""
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
            if len(self._entries) > MOST_ENTRIES:
                self._entries.popitem(last=False)
        with entry.lock:
            if not entry.is_fresh(version):
                _refresh(entry, version, seconds, read)
            if entry.fault:
                raise entry.fault.with_traceback(None)
            value: T = entry.value
            return value

    def forget(self) -> None:
        with self._lock:
            self._entries.clear()


def _refresh(entry: _Entry, version: object, seconds: float, read: Callable[[], object]) -> None:
    began = time.monotonic()
    try:
        entry.value, entry.fault = read(), None
    except ServiceError as outage:
        entry.fault = outage
    except (NotFound, Refused) as refusal:  # it cost requests too, and its page keeps asking
        entry.fault, seconds = refusal, min(seconds, REFUSAL_SECONDS)
    now = time.monotonic()
    entry.version, entry.expires_at, entry.rests_until = version, now + seconds, now + REST * (now - began)
    if isinstance(entry.fault, ServiceError):
        entry.expires_at = entry.rests_until = now + OUTAGE_SECONDS
