"""Refills the queue from the forge's labelled issues. It writes nothing, so `status` uses it too."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from squid_bot.errors import NotFound
from squid_bot.forge.labels import dependencies_in
from squid_bot.forge.model import Issue
from squid_bot.forge.protocol import Forge
from squid_bot.promoter import queue
from squid_bot.promoter.history import EditHistory
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord

_UNDONE = "(which was closed without being done)"


class Intake:
    def __init__(self, tiers: Sequence[str], forge: Forge, store: Store, history: EditHistory) -> None:
        self._tiers = tiers
        self._forge = forge
        self._store = store
        self._history = history

    def labelled(self) -> dict[int, Issue]:
        return {issue.number: issue for issue in self._forge.issues(self._tiers)}

    def items(self, issues: dict[int, Issue], now: float) -> list[IssueRecord]:
        """Every live item, and one for each newly queued issue, brought up to date."""
        items = {item.issue: item for item in self._store.items.on(LIVE)}
        known = self._store.items.keys()
        for number, issue in issues.items():
            if number not in items and not issue.assignees and (number not in known or self._is_really_queued(number)):
                items[number] = IssueRecord(
                    number, issue.title, issue.body, tier=0, queued_at=now, role=queue.role_of(issue)
                )
        fresh = [issues[number] for number, item in items.items() if number in issues and item.run is None]
        wanted = {number for issue in fresh for number in dependencies_in(issue.body)}
        unmet = {number: words for number in wanted if (words := self._as_unmet(number, {*issues, *items}))}
        return [self._updated(item, issues.get(item.issue), unmet) for item in items.values()]

    def _is_really_queued(self, number: int) -> bool:
        """A listing can lag behind the end of an item, so one that has had its turn is read by itself."""
        issue = self._forge.issue(number)
        return issue.state == "open" and any(label in issue.labels for label in self._tiers)

    def _updated(self, item: IssueRecord, issue: Issue | None, unmet: dict[int, str]) -> IssueRecord:
        if issue is None:
            return item
        item = replace(item, tier=queue.tier_of(issue, self._tiers))
        unmet = {number: words for number, words in unmet.items() if number not in item.waived}
        if item.run is None:
            item = replace(item, undone=tuple(n for n in dependencies_in(issue.body) if _UNDONE in unmet.get(n, "")))
        if item.run is None and item.state == "queued":
            item = replace(item, reason=queue.obstacle(issue, self._tiers, unmet))
        trusted = queue.has_approved_text(issue, self._tiers)
        return replace(item, title=issue.title, body=issue.body) if trusted else item

    def _as_unmet(self, number: int, queued: Container[int]) -> str | None:
        """None for an issue that was done, or a merged pull request."""
        try:
            state = "open" if number in queued else self._forge.state_of(number)
        except NotFound:
            return f"#{number} (which does not exist)"
        if state != "closed":
            return f"#{number}" if state == "open" else None
        try:
            issue = self._forge.issue(number)
        except NotFound:
            return f"#{number} (which was closed without merging)"
        return None if self._was_done(issue) else f"#{number} {_UNDONE}"

    def _was_done(self, closed: Issue) -> bool:
        """GitHub's button says "completed" unless told otherwise, so that counts only if the fleet never took it on."""
        item = self._store.items.get(closed.number)
        merged = {*closed.merged_prs, *([item.pr] if item and item.pr and item.state == "merged" else [])}
        if not merged:
            return item is None and closed.closed_as_done
        commits = (self._forge.pull_request(number).merge_commit for number in merged - self._store.reverted_pulls())
        return any(commit is None or self._history.main_still_has(commit) for commit in commits)
