"""Makes a record of each labelled issue, and keeps it up to date with the issue's text, labels and dependencies."""

from collections.abc import Container, Mapping

from msgspec.structs import replace

from squid_bot.agents.catalog import flaw_in_name
from squid_bot.clock import Clock
from squid_bot.config.schema import Config
from squid_bot.errors import NotFound
from squid_bot.evidence.kinds import kind_by_label
from squid_bot.forge import labels
from squid_bot.forge.model import Issue, Reference
from squid_bot.forge.protocol import Forge
from squid_bot.forge.references import absence_of, dependencies_in, spelled
from squid_bot.forge.remarks import without_markers
from squid_bot.promoter import queue
from squid_bot.promoter.history import EditHistory
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord, Task

_UNDONE = "(which was closed without being done)"


class Intake:
    """It writes nothing, so `status` uses it too."""

    def __init__(self, config: Config, forge: Forge, store: Store, history: EditHistory, clock: Clock) -> None:
        self._tiers = config.promoter.tiers
        self._config = config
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
            item = self._new(issue)
        return self._updated(item, issue, issues) if issue else item

    def _new(self, issue: Issue) -> IssueRecord:
        parentage, body = self._store.parentage.get(issue.number), without_markers(issue.body)
        item = IssueRecord(issue.number, issue.title, body, 0, self._clock.now(), queue.role_of(issue))
        if self._store.undos.get(issue.number):
            return replace(item, role="undo", task=Task("revert"), last_comment=0)
        return replace(item, parentage=parentage, claimed_kind=parentage.claimed_kind) if parentage else item

    def _is_really_queued(self, number: int) -> bool:
        """A listing can lag behind the end of an item, so one that has had its turn is read by itself."""
        issue = self._forge.issue(number)
        return issue.state == "open" and any(label in issue.labels for label in self._tiers)

    def _updated(self, item: IssueRecord, issue: Issue, issues: Mapping[int, Issue]) -> IssueRecord:
        item = self._with_its_parents_text(self._as_labelled(item, issue))
        if not item.is_begun:
            item = self._with_dependencies(item, issue, issues)
        if item.state == IssueState.QUEUED and (item.is_begun or not item.reason):
            flaw = flaw_in_name(item.agent, self._config) if item.agent else None
            item = replace(item, reason=f"its label {labels.AGENT}{item.agent} names an {flaw}" if flaw else "")
        trusted = queue.has_approved_text(issue, self._tiers)
        return replace(item, title=issue.title, body=without_markers(issue.body)) if trusted else item

    def _with_its_parents_text(self, item: IssueRecord) -> IssueRecord:
        """The owner may have edited that since the split."""
        parent = self._store.items.get(item.parent) if item.parent else None
        if not (item.parentage and parent and item.issue in parent.parts):
            return item
        return replace(item, parentage=replace(item.parentage, request=parent.request))

    def _as_labelled(self, item: IssueRecord, issue: Issue) -> IssueRecord:
        names = sorted(name for name, label in issue.labels.items() if label.by_writer)
        inherited = item.parentage.labelled_kind if item.parentage else None
        kind = kind_by_label(names, self._config.evidence.labels) or inherited
        agent = next(filter(None, map(labels.agent_in, names)), "")
        if not item.is_begun and item.role == "work" and item.task in (Task(), Task("plan")):
            item = replace(item, task=Task("plan") if labels.PLAN in map(str.casefold, names) else Task())
        return replace(item, tier=queue.tier_of(issue, self._tiers), labelled_kind=kind, agent=agent)

    def _with_dependencies(self, item: IssueRecord, issue: Issue, issues: Mapping[int, Issue]) -> IssueRecord:
        parent = self._store.items.get(item.parent) if item.parent else None
        waived = (*item.waived, *(parent.waived if parent else ()))
        named = dict.fromkeys([*dependencies_in(issue.body, self._forge.home), *issue.blocked_by])
        unmet = {it: words for it in named if it not in waived and (words := self._as_unmet(it, issues))}
        if parent and parent.live:  # which asks about a part that was lost, once for all that need it
            unmet |= {it: spelled(it) for it in unmet if it in parent.parts}
        undone = tuple(it for it, words in unmet.items() if _UNDONE in words)
        reason = queue.obstacle(issue, self._tiers, unmet) if item.state == IssueState.QUEUED else item.reason
        return replace(item, awaits=tuple(unmet), undone=undone, reason=reason)

    def _as_unmet(self, reference: Reference, queued: Container[int]) -> str | None:
        """None for an issue that was done, or a merged pull request."""
        try:
            if isinstance(reference, int):
                return self._as_unmet_here(reference, queued)
            words = {"open": reference, "closed": f"{reference} {_UNDONE}", "merged": None}
            return words[self._forge.state_elsewhere(reference)]
        except NotFound:
            return f"{spelled(reference)} (which {absence_of(reference)})"

    def _as_unmet_here(self, number: int, queued: Container[int]) -> str | None:
        state = "open" if number in queued or number in self._store.items.keys(LIVE) else self._forge.state_of(number)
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
        if item and item.parts:
            return item.state == IssueState.MERGED
        merged = {*closed.merged_prs, *([item.pr] if item and item.pr and item.state == IssueState.MERGED else [])}
        if not merged:
            return item is None and closed.closed_as_done
        commits = (self._forge.pull_request(number).merge_commit for number in merged - self._store.reverted_pulls())
        return any(commit is None or self._history.main_still_has(commit) for commit in commits)
