"""Replaces a damaged database with what can be saved of it, and keeps the damaged one."""

import glob
import tempfile
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from squid_bot.errors import Refused
from squid_bot.files import is_locked
from squid_bot.fleet.repository import Repository
from squid_bot.store import database
from squid_bot.store.salvage import salvage
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import Task


@dataclass(frozen=True)
class Recovered:
    records: int
    events: int
    original: Path  # the folder that now holds the damaged files


def recover(repository: Repository) -> Recovered:
    path = repository.database_path
    if any(is_locked(repository.paths.loop_lock(loop)) for loop in ("promoter", "integrase", "comms")):
        raise Refused("the fleet is still running on this repository; stop it first")
    if not _is_damaged(repository):
        raise Refused(f"{path} is not damaged, so there is nothing to recover")
    _save_worktrees(repository)
    folder = Path(tempfile.mkdtemp(prefix="damaged-", dir=path.parent))
    fresh = Store(folder / "salvaged.db", repository.identity, repository.clock)
    saved = salvage(path, fresh.database)
    _requeue_those_without_their_run(fresh)
    fresh.database.close()
    # The file itself is replaced last and in one step, so that a kill never leaves the fleet with no database.
    (folder / path.name).hardlink_to(path)
    notes = filter(Path.exists, (database.suspicion_of(path), database.unreadable_list(path)))
    for companion in (*path.parent.glob(f"{glob.escape(path.name)}-*"), *notes):
        companion.rename(folder / companion.name)
    fresh.database.path.replace(path)
    return Recovered(saved["records"], saved["ledger"], folder)


def _is_damaged(repository: Repository) -> bool:
    if database.undecodable_records(repository.database_path):
        return True
    try:
        repository.store.database.check(thoroughly=True)
    except database.Damaged:
        return True
    return False


def _save_worktrees(repository: Repository) -> None:
    """An issue whose record is lost is launched afresh, which replaces its worktree."""
    for folder in repository.paths.worktrees.glob("issue-*"):
        issue = int(folder.name.removeprefix("issue-"))
        if repository.runner.worktree(issue).exists():
            repository.clone.keep(f"refs/squid/work/{folder.name}/recovered", repository.runner.snapshot(issue))


def _requeue_those_without_their_run(store: Store) -> None:
    for item in store.items.on(LIVE):
        if item.state == IssueState.RUNNING and store.runs.get(item.run or 0) is None:
            state = IssueState.IN_PR if item.pr else IssueState.QUEUED
            store.items.put(replace(item, state=state, task=Task(), reason=""))
