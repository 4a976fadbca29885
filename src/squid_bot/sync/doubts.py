"""Changes that look like edits but are more likely accidents. Carrying one would undo work on the other side."""

from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.model import WHERE, Side, fingerprint


def doubt_about(bridge: Bridge, file: File, source: Side) -> str | None:
    record, now = file.record, file.now[source]
    if record is None or now == record.versions[source]:
        return None
    folder = file.mapping.path(source)
    if file.mapping.is_folder and not bridge.trees[source].locate(folder).exists():
        return f"the whole folder {folder} is missing {WHERE[source]}"
    if source == "local":
        return None
    if 0 < bridge.history.date < record.upstream_date:
        return "the upstream checkout is older than the one last synced; update it"
    undone = fingerprint(now) in record.before_pushes
    if undone and not bridge.history.has_held(file.paths.upstream, record.versions.upstream, record.upstream_date):
        return "what was pushed is gone from the upstream checkout, and was never committed on its branch"
    return None
