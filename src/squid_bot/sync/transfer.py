"""A whole pull or push: planned in full, then written so that a kill at any instant loses nothing."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from squid_bot.config.source import home
from squid_bot.errors import Refused
from squid_bot.files import locked
from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.carry import FileStep, carry
from squid_bot.sync.doubts import doubt_about
from squid_bot.sync.merge import Resolution
from squid_bot.sync.model import Side
from squid_bot.sync.state import Record
from squid_bot.sync.tree import Tree


def one_at_a_time() -> AbstractContextManager[int]:
    """One lock for all of a user's bridges, because two of them may share an upstream."""
    return locked(Path(home(), "sync", "lock"))


def plan(bridge: Bridge, files: Sequence[File], source: Side, resolution: Resolution | None) -> list[FileStep]:
    steps = [carry(file, source, resolution, doubt_about(bridge, file, source)) for file in files]
    return [step for step in steps if step.action != "none"]


def check_room(bridge: Bridge, steps: Sequence[FileStep]) -> None:
    """Refuses a plan with a file that cannot be put in its place."""
    writes = [(bridge.trees[step.target], step.file.paths[step.target], step.version) for step in steps if step.writes]
    deleted = {tree.locate(path) for tree, path, version in writes if version is None}
    for tree, path, version in writes:
        tree.check_link(path, version)
        if version and (obstacles := tree.obstacles(path) - deleted):
            raise Refused(f"{min(obstacles)} is in the way of {path}; move it. Nothing was changed")


def apply(bridge: Bridge, steps: Sequence[FileStep]) -> Path | None:
    """Carries out a plan that has no conflict. Returns the folder with copies of the files that it replaced.

    A file is written before its record. After a kill between the two, both sides hold the same change, and the
    next run merges it into itself. The other order would have the change look undone, and carry that back.
    """
    backup = _back_up(steps)
    for step in sorted(steps, key=lambda step: step.version is not None):  # deletions make room
        if step.writes:
            _write(bridge.trees[step.target], step)
        bridge.state.save(step.file.paths, step.record and _dated(step.record, bridge.history.date))
    for paths in bridge.stray_records:
        bridge.state.save(paths, None)
    return backup


def _dated(record: Record, date: int) -> Record:
    return replace(record, upstream_date=max(record.upstream_date, date))


def _write(tree: Tree, step: FileStep) -> None:
    path = step.file.paths[step.target]
    if tree.read(path) != step.file.now[step.target]:
        raise Refused(f"{tree.root / path} was edited during the sync, and is left as it is; run the command again")
    if step.version:
        tree.write(path, step.version)
    else:
        tree.delete(path, within=step.file.mapping.path(step.target))


def _back_up(steps: Sequence[FileStep]) -> Path | None:
    replaced = {
        step.file.paths[step.target]: old for step in steps if step.writes and (old := step.file.now[step.target])
    }
    if not replaced:
        return None
    parent = Path(home(), "sync", "replaced")
    parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{steps[0].target}-"
    backup = Tree(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve())
    for path, version in replaced.items():
        backup.write(path, version)
    return backup.root
