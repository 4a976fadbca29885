"""Takes merges back. The revert is an issue like any other, whose first edit needs no agent."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import PromoterSettings
from squid_bot.forge.protocol import Forge
from squid_bot.forge.remarks import MARKER
from squid_bot.git.clone import Clone
from squid_bot.promoter.decisions import Queue
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.items import Items
from squid_bot.promoter.own_issues import OwnIssues
from squid_bot.promoter.publisher import Lessons, Publisher, inert
from squid_bot.store.merges import Merge, Undo
from squid_bot.store.states import IssueState
from squid_bot.store.store import REVERTED, Store
from squid_bot.store.work import IssueRecord, Task
from squid_bot.text import fenced, listing, one_line


@dataclass(frozen=True)
class Undoing:
    settings: PromoterSettings
    forge: Forge
    store: Store
    clone: Clone
    history: EditHistory
    own_issues: OwnIssues
    publisher: Publisher
    lessons: Lessons
    items: Items
    clock: Clock

    def begin(self, merges: Sequence[Merge], title: str, reopens: int | None, reason: str) -> int:
        """The number of the issue that carries it. While that stands, a second call returns the same one."""
        prs = tuple(merge.pr for merge in merges)
        given_up = sum(undo.prs == prs and not self.stands(undo) for undo in self.store.undos.all())
        lines = "\n".join(f"- PR #{merge.pr}, which merged as {merge.commit}" for merge in merges)
        parts = ["Take these changes back, and keep all that has merged since:", lines]
        if reason:
            parts.append(f"The owner's reason:\n\n{fenced(inert(reason))}")

        def record(number: int) -> None:
            for merge in merges:
                self.store.merges.put(self.store.merges.get(merge.pr) or merge)
            self.store.undos.put(Undo(number, prs, reopens, reason))

        purpose, title = f"undo {prs}, attempt {given_up}", one_line(f"Revert “{inert(title)}”", 200)
        return self.own_issues.open(purpose, title, "\n\n".join(parts), self.settings.tiers[:1], record)

    def stands(self, undo: Undo) -> bool:
        """Whether it is on its way."""
        item = self.store.items.get(undo.issue)
        return item.live if item else self.forge.state_of(undo.issue) == "open"

    def revert(self, item: IssueRecord) -> None:
        main = self.history.main()
        merged = self.history.reverted(item.issue, main)
        if merged.conflicts:
            self.items.queue(item, Queue(f"the revert conflicts in {listing(merged.conflicts, 3)}", Task("edit")))
        elif merged.tree == self.clone.tree_of(main):
            self.items.mark_as_done(self.forge.issue(item.issue), undone=False)
            self.conclude(item)
            self.items.end(item, IssueState.MERGED, "there was nothing left to take back")
        else:
            published = replace(self.publisher.publish_revert(item, merged.tree, main), head_seen_at=self.clock.now())
            self.items.await_checks(published, "published", f"opened draft PR #{published.pr}")

    def conclude(self, item: IssueRecord) -> None:
        """Once the revert is on main. Each step may be repeated."""
        if (undo := self.store.undos.get(item.issue)) is None:
            return
        merges = [merge for number in undo.prs if (merge := self.store.merges.get(number))]
        if all(merge.undone_at for merge in merges):
            return
        how = f"by PR #{item.pr}" if item.pr else "by hand"
        if undo.reopens:
            self._reopen(undo.reopens, undo, how)
        if undo.reason:
            lesson = f"“{one_line(merges[-1].title, 80)}” was undone: {undo.reason}"
            self.lessons.learn([lesson], self.history.main())
        with self.store.transaction():
            for merge in merges:
                note_as_undone(self.store, merge, how, undo.reason, self.clock.now())
            if undo.reopens:
                _mark_the_issue(self.store, undo.reopens, how, undo.reason)

    def _reopen(self, number: int, undo: Undo, how: str) -> None:
        """It has no tier's label any more, so nothing launches."""
        mark = f"{MARKER}:undone-{undo.issue} -->"
        if all(not comment.body.startswith(mark) for comment in self.forge.comments(number)):
            because = f"\n\n{fenced(inert(undo.reason))}" if undo.reason else ""
            self.forge.add_comment(number, f"{mark}\nThis was undone {how}. Label it to try again.{because}")
        if self.forge.state_of(number) != "open":
            self.forge.reopen_issue(number)


def note_as_undone(store: Store, merge: Merge, how: str, reason: str, now: float) -> None:
    """Call in a transaction."""
    if merge.undone_at:
        return
    is_the_fleets_own_remedy = any(event.data["culprit"] == merge.commit for event in store.ledger.of_kind("revert"))
    how = "as it broke the base branch" if is_the_fleets_own_remedy else how
    store.merges.put(replace(merge, undone_at=now, undone_how=how, undone_because=reason))
    if merge.issue and (item := store.items.get(merge.issue)) and item.pr == merge.pr:
        _mark_the_issue(store, merge.issue, how, reason)
    if not is_the_fleets_own_remedy:  # which has its own line
        message = f"PR #{merge.pr} “{one_line(merge.title, 80)}” was undone {how}"
        store.ledger.add(REVERTED, merge.pr, message, culprit=merge.commit, culprit_pr=merge.pr, issue=merge.issue)


def _mark_the_issue(store: Store, number: int, how: str, reason: str) -> None:
    """A record that has ended has no turn, so this is no second writer."""
    if (item := store.items.get(number)) and item.state == IssueState.MERGED:
        store.items.put(replace(item, state=IssueState.UNDONE, reason=undone_in_words(how, reason)))


def undone_in_words(how: str, reason: str = "") -> str:
    return f"it was taken back {how}" + (f": {one_line(reason, 200)}" if reason else "")
