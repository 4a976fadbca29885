"""Merges whose outcome was never heard.

Gitea moves the base first, and marks the pull request as merged afterwards. If it dies in between, the pull request
stays open, and Gitea would merge it a second time. So each merge is recorded before it is asked for, and git decides.
"""

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.forge.gitea import replies
from squid_bot.git.clone import Clone
from squid_bot.store.database import Database
from squid_bot.store.table import Table

MOST_COMMITS_SINCE = 500


class Landing(Struct, frozen=True):
    number: int
    head: str
    onto: str  # the base's tip
    tree: str  # that the base has if it went through
    asked_at: float
    commit: str | None = None  # once it has been found on the base
    is_tidied: bool = False  # Gitea has since been told


class Landings:
    def __init__(self, database: Database, clone: Clone) -> None:
        self.records = Table(
            database, "landing", Landing, lambda it: it.number, lambda it: "tidied" if it.is_tidied else "untidy"
        )
        self._clone = clone

    def untidy(self) -> list[Landing]:
        return self.records.on("untidy")

    def unrecorded(self, pull: replies.Pull, base_tip: str) -> Landing | None:
        """The merge of this pull request, if the base holds it and Gitea does not know."""
        landing = None if pull.merged else self.records.get(pull.number)
        if landing is None or (pull.state == "open" and pull.head.sha != landing.head):  # more has been pushed to merge
            return None
        if landing.commit:
            return landing
        self._clone.bring(base_tip)
        line = self._clone.history(base_tip, MOST_COMMITS_SINCE) if base_tip != landing.onto else []
        newer = line[: line.index(landing.onto)] if landing.onto in line else []
        commit = next((it for it in reversed(newer) if self._clone.tree_of(it) == landing.tree), None)
        return replace(landing, commit=commit) if commit else None
