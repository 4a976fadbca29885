"""Follows a repository's config, so that a change needs no restart and a mistake stops nothing."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from squid_bot.config.fleet_file import fleet_file, load_fleet_config
from squid_bot.errors import ServiceError, SquidError, UsageError
from squid_bot.files import write_atomically
from squid_bot.fleet.preflight import check_ready, check_this_box
from squid_bot.fleet.repository import Repository, sources_of
from squid_bot.git.checkout import git_dir_of
from squid_bot.text import one_line

SETTLE_SECONDS = 0.3  # an editor may empty a file before it fills it
RETRY_SECONDS = 30  # as what was wrong may lie outside the file, such as a missing program


class Watched:
    def __init__(self, repository: Repository, runs_its_loops: bool = True) -> None:
        self.repository = repository
        self._runs_its_loops = runs_its_loops
        self._tried = repository.sources
        self._retry_at = 0.0
        self._complaint: str | None = None
        self._lock = threading.Lock()

    def is_due(self) -> bool:
        """Quick."""
        return self._sources() != self._tried or (self._complaint is not None and time.monotonic() >= self._retry_at)

    def refresh(self) -> None:
        """Afterwards `repository` is another, if the config has changed and the new one is sound."""
        with self._lock:
            while (sources := self._sources()) != self._tried:
                self._tried = sources
                time.sleep(SETTLE_SECONDS)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            try:
                self.repository.shares.caps = load_fleet_config().promoter  # whatever is wrong with its own config
                if sources != self.repository.sources:
                    successor = self._successor()
                    self._tell("config", "the changed config is in force")
                    self.repository = successor
                self._complain(None)
            except (SquidError, OSError) as fault:
                self._complain(f"the old config stays in force: {one_line(str(fault))}")

    def _sources(self) -> tuple[bytes, ...]:
        return sources_of(self.repository.nearest_config(), fleet_file())

    def _successor(self) -> Repository:
        old = self.repository
        if old.config_path and not old.config_path.exists():
            raise UsageError(f"{old.config_path} is gone")
        new = Repository(old.folder, old.clock, old.accounts)
        _require_the_owners(new, lambda: old.forge.base_branch)
        if self._runs_its_loops:
            check_this_box(new)
            with suppress(ServiceError):  # an outage says nothing against it
                check_ready(new)
        return new

    def _complain(self, complaint: str | None) -> None:
        if complaint and complaint != self._complaint:
            self._tell("fault", complaint)
        if complaint != self._complaint and self._runs_its_loops:
            write_atomically(self.repository.paths.complaint, (complaint or "").encode())
        self._complaint = complaint

    def _tell(self, kind: str, message: str) -> None:
        if self._runs_its_loops:
            self.repository.store.ledger.add(kind, None, message)


def require_no_strangers_config(repository: Repository, last_opened: Repository | None) -> None:
    """For one that is opened without the owner's asking. A config that is new by then is checked like any change."""
    if repository.checkout and (last_opened is None or repository.config != last_opened.config):
        base = last_opened.config.repository.base if last_opened else None  # the new config could name its own branch
        usual = repository.checkout.default_branch
        _require_the_owners(repository, lambda: base or usual() or "main")


def _require_the_owners(repository: Repository, base_branch: Callable[[], str]) -> None:
    """To check out a pull request in order to look at it must not put its config in force."""
    checkout, config = repository.checkout, repository.config_path
    if checkout is None or config is None or not config.is_relative_to(checkout.root):
        return
    if (lock := git_dir_of(checkout.root) / "index.lock").exists():  # a checkout writes its files before it moves HEAD
        raise UsageError(f"git is at work in the checkout, as {lock} shows")
    path, base = config.relative_to(checkout.root), base_branch()
    checked_out, *on_base = (
        checkout.git.maybe("rev-parse", "--verify", "-q", f"{revision}:{path}")
        for revision in ("HEAD", f"refs/heads/{base}", f"refs/remotes/origin/{base}")
    )
    if checked_out is not None and checked_out not in on_base:
        raise UsageError(f"the {config.name} that is checked out is not {base}'s; merge it, or restart the fleet")
