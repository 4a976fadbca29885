"""Learns flakes beside the passes, with a connection of its own, because a scan takes minutes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from squid_bot.fleet.workspace import Workspace
from squid_bot.triage.flakes.history import FlakeHistory

LOOK_SECONDS = 60


@contextmanager
def learning_flakes(folder: Path) -> Iterator[None]:
    ended = threading.Event()
    threading.Thread(target=_learn, args=(folder, ended), daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _learn(folder: Path, ended: threading.Event) -> None:
    history = None
    while not ended.wait(LOOK_SECONDS):
        with suppress(Exception):  # its faults go to the ledger, and none may end the learning
            if history is None:
                own = Workspace(folder)
                history = FlakeHistory(own.forge, own.store, own.config, own.clock)
            history.refresh_if_due()
