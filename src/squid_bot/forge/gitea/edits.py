"""When an issue's text may last have changed.

An edit to a body leaves no event. It only moves `updated_at`, and so does every comment and label. So the text is
known to be what was queued only if `updated_at` is still the label's time when it is first seen. From then on a hash
shows whether it has changed.
"""

import hashlib

import msgspec
from msgspec import Struct

from squid_bot.forge.gitea import replies
from squid_bot.store.database import Database
from squid_bot.store.table import Table


class SeenText(Struct, frozen=True):
    issue: int
    digest: str
    queued_at: float  # 0 while it has no label that queues it
    edited_by: float  # a time


class Edits:
    def __init__(self, database: Database) -> None:
        self._seen = Table(database, "seen_text", SeenText, key=lambda it: it.issue)

    def latest_possible(self, issue: replies.Item, queued_at: float) -> float:
        """Each new labelling starts afresh, since a text can be changed for it and then changed back."""
        digest = hashlib.sha256(msgspec.json.encode([issue.title, issue.body])).hexdigest()
        seen = self._seen.get(issue.number)
        if seen and (seen.digest, seen.queued_at) == (digest, queued_at):
            return seen.edited_by
        # Times are whole seconds. The label's own counts as before it, unless the text was last seen to be another.
        has_changed = seen is not None and seen.digest != digest
        edited_by = issue.updated_at.timestamp() - (0 if has_changed else 0.5)
        return self._seen.put(SeenText(issue.number, digest, queued_at, edited_by)).edited_by
