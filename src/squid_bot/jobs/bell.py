"""Wakes the loops, from any process, when there is something new to look at."""

import os
from contextlib import suppress
from pathlib import Path

from squid_bot.config.paths import ANY_BELL
from squid_bot.files import write_atomically


class Bell:
    """A file whose content changes with each ring. Any number may listen, and a ring is never missed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def ring(self) -> None:
        with suppress(OSError):  # the loops also wake by the clock
            write_atomically(self.path, os.urandom(8))
            if (any_bell := self.path.parent.with_name(ANY_BELL)).exists():
                write_atomically(any_bell, os.urandom(8))

    def last_ring(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError:
            return b""
