"""Keeps one repository's daemon running, through changes of its config."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from squid_bot.files import write_atomically
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.loop_locks import INTEGRASE, PROMOTER
from squid_bot.fleet.preflight import check_this_box
from squid_bot.fleet.repository import Repository
from squid_bot.fleet.watching import Watched
from squid_bot.store.ledger import Event


class Member:
    def __init__(self, repository: Repository, show: Callable[[Event], None], shares_the_process: bool = False) -> None:
        check_this_box(repository)
        self.watched = Watched(repository)
        self.daemon: Daemon | None = None
        self.stopping = False
        self.idle_poll_seconds: float | None = None  # set where another thread listens for the bell, and stirs it
        self._show = show
        self._shares_the_process = shares_the_process

    def stop(self) -> None:
        self.stopping = True
        if self.daemon:
            self.daemon.stop()

    def serve(self, until_idle: bool, on_first_contact: Callable[[Repository], object]) -> None:
        """Until it is stopped, or idle. Raises what ends its daemon."""
        while not self.stopping:
            repository = self.watched.repository
            self.daemon = daemon = Daemon(repository, (PROMOTER, INTEGRASE), self._show, self.watched)
            daemon.stopping = self.stopping
            with daemon.alone():
                with suppress(OSError):
                    write_atomically(repository.paths.complaint, b"")
                try:
                    daemon.run(until_idle, partial(on_first_contact, repository), lambda: self.idle_poll_seconds)
                finally:
                    if self._shares_the_process:  # no exit ends its turns, so the locks must outlast them
                        daemon.turns.scheduler.let_turns_end(math.inf)
                    daemon.turns.news.show()
            if self.watched.repository is repository:
                return
            on_first_contact = _prepare


def _prepare(repository: Repository) -> None:
    repository.forge.prepare(repository.config.promoter.tiers)
