"""Makes a record of each labelled issue. It writes nothing, so `status` uses it too."""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.errors import NotFound
from squid_bot.forge.labels import dependencies_in
from squid_bot.forge.model import Issue
from squid_bot.forge.protocol import Forge
from squid_bot.promoter import queue
from squid_bot.promoter.history import EditHistory
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord

_UNDONE = "(which was closed without being done)"


class Intake:
    def __init__(self, tiers: Sequence[str], forge: Forge, store: Store, history: EditHistory, clock: Clock) -> None:
        self._tiers = tiers
        self._forge = forge
        self._store = store
        self._history = history
        self._clock = clock

    def record_of(self, number: int, issues: Mapping[int, Issue]) -> IssueRecord | None:
        """Its live record brought up to date, or a new one if it has just been queued."""
        item, issue = self._store.items.get(number), issues.get(number)
        if item is None or not item.live:
            if issue is None or issue.assignees or (item and not self._is_really_queued(number)):
                return None
            item = IssueRecord(number, issue.title, issue.body, 0, self._clock.now(), queue.role_of(issue))
        return self._updated(item, issue, issues) if issue else item

    def _is_really_queued(self, number: int) -> bool:
        """A listing can lag behind the end of an item, so one that has had its turn is read by itself."""
        issue = self._forge.issue(number)
        return issue.state == "open" and any(label in issue.labels for label in self._tiers)

    def _updated(self, item: IssueRecord, issue: Issue, issues: Mapping[int, Issue]) -> IssueRecord:
        item = replace(item, tier=queue.tier_of(issue, self._tiers))
        if item.run is None:
            wanted = (number for number in dependencies_in(issue.body) if number not in item.waived)
            unmet = {number: words for number in wanted if (words := self._as_unmet(number, issues))}
            undone = tuple(number for number, words in unmet.items() if _UNDONE in words)
            reason = queue.obstacle(issue, self._tiers, unmet) if item.state == IssueState.QUEUED else item.reason
            item = replace(item, awaits=tuple(unmet), undone=undone, reason=reason)
        trusted = queue.has_approved_text(issue, self._tiers)
        return replace(item, title=issue.title, body=issue.body) if trusted else item

    def _as_unmet(self, number: int, queued: Container[int]) -> str | None:
        """None for an issue that was done, or a merged pull request."""
        try:
            state = (
                "open" if number in queued or number in self._store.items.keys(LIVE) else self._forge.state_of(number)
            )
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
        merged = {*closed.merged_prs, *([item.pr] if item and item.pr and item.state == IssueState.MERGED else [])}
        if not merged:
            return item is None and closed.closed_as_done
        commits = (self._forge.pull_request(number).merge_commit for number in merged - self._store.reverted_pulls())
        return any(commit is None or self._history.main_still_has(commit) for commit in commits)
