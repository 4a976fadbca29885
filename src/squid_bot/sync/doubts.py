"""Changes that look like edits but are more likely accidents. Carrying one would undo work on the other side."""

from collections.abc import Sequence

from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.history import UpstreamHistory
from squid_bot.sync.merge import merge
from squid_bot.sync.model import WHERE, Side, fingerprint, lines_of
from squid_bot.sync.state import Record


def doubt_about(bridge: Bridge, file: File, source: Side) -> str | None:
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
