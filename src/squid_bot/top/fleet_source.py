"""What `top --all` reads. Each repository is read in a thread of its own, and the board shows the latest of each."""

import threading
import time
from dataclasses import dataclass

from squid_bot.api.everywhere import PATIENCE_SECONDS, TOO_SLOW, Answer, Everywhere, Registration, answer_of
from squid_bot.api.views import FleetUsage
from squid_bot.errors import ServiceError
from squid_bot.top.source import FORGE_SECONDS, Source, View

GATHER_SECONDS = 0.5  # a reading that takes longer is shown the next time


@dataclass(frozen=True)
class FleetView:
    usage: FleetUsage
    views: dict[str, View]  # by name
    errors: dict[str, str]  # of those that cannot be read
    awaited: list[str]  # those whose first reading is going


class _Reader:
    def __init__(self, entry: Registration, fleet: Everywhere) -> None:
        self.source: Source | None = None
        self._entry = entry
        self._fleet = fleet
        self._answer = Answer[View](entry.name)
        self._thread: threading.Thread | None = None
        self._began_at = self._not_before = 0.0

    def begin(self) -> None:
        if not self._is_reading and time.monotonic() >= self._not_before:
            self._began_at = time.monotonic()
            self._thread = threading.Thread(target=self._read, daemon=True)
            self._thread.start()

    def latest(self, deadline: float) -> Answer[View]:
        if self._thread:
            self._thread.join(max(0, min(deadline, self._began_at + GATHER_SECONDS) - time.monotonic()))
        is_stuck = self._is_reading and time.monotonic() > self._began_at + PATIENCE_SECONDS
        return Answer(self._entry.name, error=TOO_SLOW) if is_stuck else self._answer

    @property
    def _is_reading(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def _read(self) -> None:
        self._answer = answer_of(self._entry, self._view)

    def _view(self, entry: Registration) -> View:
        if self.source is None or self._answer.error:  # its config may have been mended
            self.source = Source(self._fleet.open(entry))
        try:
            return self.source.view()
        except ServiceError:
            self._not_before = time.monotonic() + FORGE_SECONDS
            raise


class FleetSource:
    def __init__(self, fleet: Everywhere) -> None:
        self._fleet = fleet
        self._readers = {entry: _Reader(entry, fleet) for entry in fleet.registered()}
        self._lock = threading.Lock()  # a key's action reads too, beside the timer

    def view(self) -> FleetView:
        with self._lock:
            self._readers = {it: self._readers.get(it) or _Reader(it, self._fleet) for it in self._fleet.registered()}
            deadline = time.monotonic() + GATHER_SECONDS
            for reader in self._readers.values():
                reader.begin()
            answers = [reader.latest(deadline) for reader in self._readers.values()]
        views = {it.name: it.value for it in answers if it.value}
        errors = {it.name: it.error for it in answers if it.error}
        return FleetView(self._fleet.usage(), views, errors, [it.name for it in answers if not (it.value or it.error)])

    def names(self) -> list[str]:
        return [entry.name for entry in self._readers]

    def of(self, name: str) -> Source | None:
        """None for one that could not be opened, or has left the fleet."""
        return next((reader.source for entry, reader in self._readers.items() if entry.name == name), None)
