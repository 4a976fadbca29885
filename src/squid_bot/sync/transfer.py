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
from squid_bot.sync.bridge import Bridge, File, Record
from squid_bot.sync.carry import FileStep, Resolution, carry, merge
from squid_bot.sync.sides import WHERE, Side, Tree, UpstreamHistory, fingerprint, lines_of


def one_at_a_time() -> AbstractContextManager[int]:
    """One lock for all of a user's bridges, because two of them may share an upstream."""
    return locked(Path(home(), "sync", "lock"))


def plan(bridge: Bridge, files: Sequence[File], source: Side, resolution: Resolution | None) -> list[FileStep]:
    steps = [carry(file, source, resolution, likely_accident(bridge, file, source)) for file in files]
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


def likely_accident(bridge: Bridge, file: File, source: Side) -> str | None:
    """Why a change is more likely an accident than an edit. Carrying one would undo work on the other side."""
    record, now = file.record, file.now[source]
    if record is None or now == record.versions[source]:
        return None
    if now is None and (reason := _why_it_may_only_seem_deleted(bridge, file, source)):
        return reason
    if source == "local":
        return "what was pulled is gone from here" if fingerprint(now) == record.before_pull else None
    history = bridge.history
    if 0 < history.date < record.upstream_date:
        return "the upstream checkout is older than the one last synced; update it"
    undone = fingerprint(now) in record.before_pushes
    never_held = undone and not history.has_held(file.paths.upstream, record.versions.upstream, record.upstream_date)
    if never_held or _lacks_pushed_lines(history, file, record) or _has_left_a_branch(history, file, record):
        return "what was pushed is gone from the upstream checkout, and was never committed on its branch"
    return None


def _has_left_a_branch(history: UpstreamHistory, file: File, record: Record) -> bool:
    """Whether what was last synced holds the change of some other branch, which the checkout now lacks."""
    for before, after in history.changes_elsewhere(file.paths.upstream) if record.before_pushes else ():
        then, now = (merge(it, before, after, "upstream", None) for it in (record.versions.upstream, file.now.upstream))
        if then.version == record.versions.upstream and not now.conflicted and now.version != file.now.upstream:
            return True
    return False


def _lacks_pushed_lines(history: UpstreamHistory, file: File, record: Record) -> bool:
    """Whether lines from here went because the checkout moved elsewhere, and not because someone edited them."""
    path, synced = file.paths.upstream, lines_of(record.versions.upstream)
    gone = set(record.pushed_lines) & synced.keys() - lines_of(file.now.upstream).keys()
    strays = (synced[line] for line in sorted(gone) if history.date and not history.has_had_line(path, synced[line]))
    return any(history.has_had_line(path, line, anywhere=True) or history.is_clean(path) for line in strays)


def _why_it_may_only_seem_deleted(bridge: Bridge, file: File, side: Side) -> str | None:
    folder, beside_it = file.mapping.path(side), [other for other in bridge.files if other.mapping == file.mapping]
    if file.mapping.is_folder and (_all_went(beside_it, side) or not bridge.trees[side].locate(folder).exists()):
        return f"the whole folder {folder} is missing {WHERE[side]}, or empty"
    if _all_went(bridge.files, side):
        return f"every mapped file is missing {WHERE[side]}"
    return None


def _all_went(files: Sequence[File], side: Side) -> bool:
    return sum(file.record is not None for file in files) > 1 and not any(file.now[side] for file in files)
