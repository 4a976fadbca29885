"""Lets one process's repositories share what belongs to their account: its quota, its pages and its connections."""

import threading
from typing import TYPE_CHECKING

from squid_bot.clock import Clock
from squid_bot.forge.github.address import Address

if TYPE_CHECKING:
    from squid_bot.forge.github.client import Account


class Accounts:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Account] = {}
        self._lock = threading.Lock()

    def of(self, address: Address, clock: Clock) -> "Account":
        """A process has one token for each server. An App has a quota for each owner who has installed it."""
        from squid_bot.forge.github.client import Account  # slow to import, and the local forge does without

        key = (address.api, address.slug.partition("/")[0].lower() if address.app else "")
        with self._lock:
            return self._known.get(key) or self._known.setdefault(key, Account(clock))
