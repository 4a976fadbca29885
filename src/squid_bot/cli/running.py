"""Runs loops in the foreground."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.workspace import Workspace
from squid_bot.triage.flakes.history import FlakeHistory

FLAKE_LOOK_SECONDS = 60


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
        ended = threading.Event()
        if daemon.runs("integrase"):
            threading.Thread(target=_learn_flakes, args=(daemon.folder, ended), daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def _learn_flakes(folder: Path, ended: threading.Event) -> None:
    """A scan takes minutes, so it runs beside the passes, with a connection of its own."""
    history = None
    while not ended.wait(FLAKE_LOOK_SECONDS):
        with suppress(Exception):  # its faults go to the ledger, and none may end the learning
            if history is None:
                own = Workspace(folder)
                history = FlakeHistory(own.forge, own.store, own.config, own.clock)
            history.refresh_if_due()
