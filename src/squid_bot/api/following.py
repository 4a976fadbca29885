"""Operators for a front end that lasts. Each follows its repository's config, as the daemon does."""

import time
from pathlib import Path

from squid_bot.api.operator import Operator
from squid_bot.errors import UsageError
from squid_bot.fleet.registry import Registry
from squid_bot.fleet.repository import Repository
from squid_bot.fleet.watching import Watched, require_no_strangers_config
from squid_bot.forge.accounts import Accounts

RETRY_SECONDS = 10


class Following:
    def __init__(self, *already_open: Repository, accounts: Accounts | None = None) -> None:
        self._accounts = accounts or (already_open[0].accounts if already_open else Accounts())
        self._watched = {it.folder: Watched(it, runs_its_loops=False) for it in already_open}
        self._operators: dict[Path, tuple[Repository, Operator]] = {}
        self._faults: dict[Path, tuple[Exception, float]] = {}

    def at(self, folder: Path, is_anothers: bool = False) -> Operator:
        """The same one for as long as its config stays the same. Raises if it cannot be read."""
        fault, retry_at = self._faults.get(folder, (None, 0))
        if fault and time.monotonic() < retry_at:
            raise fault.with_traceback(None)
        try:
            return self._up_to_date(folder, is_asked_for=not (fault or is_anothers))
        except Exception as fault:
            self._watched.pop(folder, None)
            self._faults[folder] = fault, time.monotonic() + RETRY_SECONDS
            raise

    def _up_to_date(self, folder: Path, is_asked_for: bool) -> Operator:
        if not folder.is_dir():
            raise UsageError(f"{folder} is missing")
        if folder not in self._watched:
            repository, before = Repository(folder, accounts=self._accounts), self._operators.get(folder)
            if not is_asked_for:  # its hook and its counters are commands
                require_no_strangers_config(repository, before[0] if before else None)
            self._watched[folder] = Watched(repository, runs_its_loops=False)
        if (watched := self._watched[folder]).is_due():
            watched.refresh()
        if watched.repository.config.comms.in_use:
            watched.repository.store.database.require_usable()
        if folder not in self._operators or self._operators[folder][0] is not watched.repository:
            self._operators[folder] = watched.repository, Operator(watched.repository)
        return self._operators[folder][1]


def registered_names() -> dict[Path, str]:
    """By folder."""
    return {Path(entry.folder): entry.name for entry in Registry().all()}
