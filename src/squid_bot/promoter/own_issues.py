"""Opens the issues that the fleet writes itself, each exactly once, whenever a process dies."""

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.files import locked
from squid_bot.forge.protocol import Forge
from squid_bot.forge.remarks import MARKER
from squid_bot.store.store import Store
from squid_bot.store.table import Table


class Opening(Struct, frozen=True):
    purpose: str
    token: str  # in the issue's body. Nobody can guess it, so nobody can plant an issue that passes for ours
    number: int | None = None
    is_queued: bool = False


class OwnIssues:
    def __init__(self, forge: Forge, store: Store, lock: Path) -> None:
        self._forge = forge
        self._store = store
        self._lock = lock
        self._openings = Table(store.database, "opening", Opening, key=lambda opening: opening.purpose)

    def open(
        self, purpose: str, title: str, body: str, labels: Sequence[str], record: Callable[[int], object] = int
    ) -> int:
        """`record` is told its number before it is labelled, so that no turn meets it without knowing what it is."""
        with locked(self._lock):
            known = self._openings.get(purpose)
            opening = known or self._openings.put(Opening(purpose, secrets.token_hex(8)))
            if (number := opening.number) is None:
                mark = f"{MARKER}:{opening.token} -->"
                number = (known and self._find(mark)) or self._forge.create_issue(title, f"{body}\n\n{mark}", ())
                with self._store.transaction():
                    opening = self._openings.put(replace(opening, number=number))
                    record(number)
            if not opening.is_queued:
                for label in labels:
                    self._forge.add_label(number, label)
                self._openings.put(replace(opening, is_queued=True))
            return number

    def _find(self, mark: str) -> int | None:
        """The oldest, as any other is a copy."""
        return next((issue.number for issue in self._forge.issues() if mark in issue.body), None)
