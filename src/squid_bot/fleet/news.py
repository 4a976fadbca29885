"""What a daemon prints: the ledger's new events, and the faults that the ledger cannot take."""

from collections.abc import Callable

from squid_bot.clock import Clock
from squid_bot.files import even_on_a_full_disk
from squid_bot.store.ledger import Event, Ledger
from squid_bot.text import one_line


class News:
    def __init__(self, ledger: Ledger, clock: Clock, show: Callable[[Event], None]) -> None:
        self._ledger = ledger
        self._clock = clock
        self._show = show
        self._shown = ledger.last_id()
        self._told_directly: set[str] = set()

    def show(self) -> None:
        for event in self._ledger.after(self._shown):
            with even_on_a_full_disk():  # where the output may go too
                self._show(event)
            self._shown = event.id

    def tell_fault(self, number: int | None, message: str) -> None:
        """Shown directly when the ledger cannot take it, or a full disk would stop the fleet without a word."""
        try:
            self._ledger.add_unless_repeated("fault", number, message)
        except Exception:
            if message not in self._told_directly:
                self._told_directly.add(message)
                with even_on_a_full_disk():
                    self._show(Event(0, self._clock.now(), "fault", None, one_line(message), {}))
        else:
            self._told_directly.clear()
