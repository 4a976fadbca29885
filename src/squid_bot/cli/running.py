"""Runs loops in the foreground."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.flakes import learning_flakes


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
        with learning_flakes(daemon.folder) if daemon.runs("integrase") else nullcontext():
            yield
