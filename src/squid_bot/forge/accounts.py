"""Lets one process's repositories share what belongs to their account: its quota, its pages and its connections."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Accounts:
    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            account: T = self._known.get(key) or self._known.setdefault(key, make())
            return account
