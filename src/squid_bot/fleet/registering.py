"""Adds a repository to the fleet. One that was moved finds its queue and history again."""

import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from squid_bot.config.paths import StatePaths
from squid_bot.config.source import home
from squid_bot.errors import Refused, UsageError
from squid_bot.files import remove_tree, write_atomically
from squid_bot.fleet.loop_locks import running_loops
from squid_bot.fleet.registry import Registration, Registry, is_a_name, names_of, usual_name
from squid_bot.fleet.repository import Repository, require_no_overrides
from squid_bot.git.command import Git
from squid_bot.text import listing


class Added(NamedTuple):
    name: str
    moved_from: str | None = None


class _Orphan(NamedTuple):
    """The state of a repository that is no longer where it was."""

    paths: StatePaths
    was_at: str
    name: str


def add(folder: Path, chosen: str | None = None, insists: bool = True) -> Added:
    """Unless it `insists`, one that is there stays as it is, a taken name gets a number, and no state is adopted."""
    require_no_overrides("a repository cannot be registered")
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}")
    if chosen is not None and not is_a_name(chosen):
        raise UsageError(
            f"{chosen!r} is no name for a repository; use letters, digits, dots and dashes, such as my-app"
        )
    repository, registry = Repository(folder), Registry()
    name = chosen or usual_name(repository.root)
    with registry.changing():
        orphan = _own_orphan(repository, name, registry.all())
        if orphan and not insists:  # it may be a fork, beside an original whose disk is not mounted
            raise UsageError(f"it may be {orphan.was_at}, moved. If so, `squid-bot repo add` gives it that one's queue")
        others = [it for it in registry.all() if not _is_outdated(it, repository, orphan)]
        if same := next((it for it in others if it.identity == repository.identity), None):
            if not insists:
                return Added(same.name)
            raise UsageError(f"{repository.identity} is already in the fleet, as {same.name}")
        former = next((it.name for it in registry.all() if it not in others), None)
        name = _unless_taken(chosen or former or name, others, insists)
        state = _adopt(orphan, repository) if orphan else repository.paths
        state.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # by which it is found if it moves
        commit = repository.checkout.git.maybe("rev-parse", "--verify", "-q", "HEAD") if repository.checkout else None
        entry = Registration(name, str(repository.root), repository.identity, state.root.name, commit or "")
        registry.keep([*others, entry])
    return Added(name, orphan.was_at if orphan else None)


def _is_outdated(known: Registration, repository: Repository, orphan: _Orphan | None) -> bool:
    """It stands for this same repository, as that was before it moved."""
    is_gone = known.identity == repository.identity and not Path(known.folder).is_dir()
    is_another_now = known.folder == str(repository.root) and known.identity != repository.identity
    return is_gone or is_another_now or (orphan is not None and known.identity == orphan.was_at)


def _unless_taken(name: str, others: list[Registration], insists: bool) -> str:
    taken = {it.name.casefold(): it for it in others}
    if insists and (holder := taken.get(name.casefold())):
        raise UsageError(
            f"{name} is already the name of {holder.folder}; choose a --name other than {names_of(others)}"
        )
    numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(it for it in numbered if it.casefold() not in taken)


def _own_orphan(repository: Repository, name: str, known: list[Registration]) -> _Orphan | None:
    """On a hosted forge the state goes by the slug, so it needs no finding."""
    if repository.is_hosted or _has_history(repository.database_path, repository.identity):
        return None
    registered, found = {it.state: it for it in known}, []
    for root in sorted(Path(home()).glob("*-*")):
        entry = registered.get(root.name)
        was_at = entry.identity if entry else _owner_of(root / "state.db")
        if was_at.startswith("/") and was_at != repository.identity and not root.is_symlink() and _is_gone(was_at):
            orphan = _Orphan(StatePaths(root), was_at, entry.name if entry else usual_name(Path(was_at)))
            if _is_the_same(repository, orphan, entry.commit if entry else "", name):
                found.append(orphan)
    found = [it for it in found if it.name.casefold() == name.casefold()] or found
    if len(found) > 1:
        choices = listing(f"{it.name} (was {it.was_at})" for it in found)
        raise UsageError(f"this could be any of these, moved: {choices}. Say which with --name")
    return found[0] if found else None


def _is_gone(folder: str) -> bool:
    return not any(Path(folder, name).exists() for name in (".git", "HEAD"))


def _is_the_same(repository: Repository, orphan: _Orphan, registered_commit: str, name: str) -> bool:
    """It has a commit that the old one had. If none is known, as when no fleet has run, the name must do."""
    clone = Git(orphan.paths.clone, (f"--git-dir={orphan.paths.clone}",))
    tips = clone.maybe("for-each-ref", "--format=%(objectname)", "refs/remotes") if clone.cwd.exists() else ""
    commits = [*(tips or "").split(), *filter(None, [registered_commit])]
    if not commits or repository.checkout is None:
        return orphan.name.casefold() == name.casefold()
    return any(repository.checkout.git.maybe("cat-file", "-e", commit) is not None for commit in commits)


def _adopt(orphan: _Orphan, repository: Repository) -> StatePaths:
    """The folder stays where it is, as jobs and records hold its path. Each step may be repeated."""
    new, old = repository.paths, orphan.paths
    if new.root != old.root:
        if running_loops(new):
            raise Refused("a fleet has been started here afresh; stop it, and add the repository again")
        remove_tree(new.root)  # what a mere `status` has made
        new.root.symlink_to(old.root.name)
    write_atomically(old.moved_to, repository.identity.encode(errors="surrogateescape"))
    database = repository.database_path if repository.config.shepherd.state_path else old.database
    if database.exists():
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            connection.execute("UPDATE owner SET repository = ?", (repository.identity,))
    return old


def _owner_of(database: Path) -> str:
    return str(_first_value(database, "SELECT repository FROM owner") or "")


def _has_history(database: Path, identity: str) -> bool:
    """One that cannot be read may have some."""
    if not database.exists() or _owner_of(database) not in (identity, ""):
        return False
    return (
        _first_value(database, "SELECT count(*) FROM records WHERE kind IN ('local_issue', 'local_pull', 'run')") != 0
    )


def _first_value(database: Path, query: str) -> object:
    with suppress(sqlite3.Error, TypeError), closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as it:
        return it.execute(query).fetchone()[0]
    return None
