"""Runs loops in the foreground."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from squid_bot.fleet.daemon import Daemon


@contextmanager
def in_foreground(daemon: Daemon) -> Iterator[None]:
    """Alone on the repository. Ctrl-C or TERM lets the pass in hand finish; a second one does not."""

    def stop(*_: object) -> None:
        if daemon.stopping:
            raise KeyboardInterrupt
        daemon.stopping = True

    with daemon.alone():
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        yield
