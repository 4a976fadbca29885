"""Changes that look like edits but are more likely accidents. Carrying one would undo work on the other side."""

from collections.abc import Sequence

from squid_bot.git.command import Git
from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.model import WHERE, Side, fingerprint


def doubt_about(bridge: Bridge, file: File, source: Side) -> str | None:
    record, now = file.record, file.now[source]
    if record is None or now == record.versions[source]:
        return None
    if now is None and (reason := _why_it_may_only_seem_deleted(bridge, file, source)):
        return reason
    if source == "local":
        return "what was pulled is gone from here" if fingerprint(now) == record.before_pull else None
    if 0 < bridge.history.date < record.upstream_date:
        return "the upstream checkout is older than the one last synced; update it"
    undone = fingerprint(now) in record.before_pushes
    if undone and not bridge.history.has_held(file.paths.upstream, record.versions.upstream, record.upstream_date):
        return "what was pushed is gone from the upstream checkout, and was never committed on its branch"
    return None


def _why_it_may_only_seem_deleted(bridge: Bridge, file: File, side: Side) -> str | None:
    folder, beside_it = file.mapping.path(side), [other for other in bridge.files if other.mapping == file.mapping]
    if file.mapping.is_folder and (_all_went(beside_it, side) or not bridge.trees[side].locate(folder).exists()):
        return f"the whole folder {folder} is missing {WHERE[side]}, or empty"
    if _all_went(bridge.files, side):
        return f"every mapped file is missing {WHERE[side]}"
    if Git(bridge.trees[side].root).attempt("check-ignore", "--quiet", "--", file.paths[side]).returncode == 0:
        return f"git ignores it {WHERE[side]}, so it may never have been committed; `exclude` it"
    return None


def _all_went(files: Sequence[File], side: Side) -> bool:
    return sum(file.record is not None for file in files) > 1 and not any(file.now[side] for file in files)
