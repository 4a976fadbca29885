"""Lets the owner take an issue's work over, and give it back."""

from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.git.clone import Clone
from squid_bot.promoter.decisions import Queue
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.items import Items
from squid_bot.promoter.policy import is_owed_a_run
from squid_bot.promoter.publisher import Overtaken, Publisher
from squid_bot.promoter.questions import topic_of
from squid_bot.store.requests import Request
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.work import Handed, IssueRecord, Task
from squid_bot.text import one_line


@dataclass(frozen=True)
class Handover:
    store: Store
    clone: Clone
    history: EditHistory
    publisher: Publisher
    items: Items

    def carry_out(self, item: IssueRecord, request: Request) -> None:
        if request.kind == "take" and item.state != IssueState.TAKEN and not item.is_split:
            self._take(item, request)
        elif request.kind == "give" and item.state == IssueState.TAKEN and item.handed:
            self._give(item, item.handed, request)
        else:  # it is so already
            self.store.requests.settle(request)

    def _take(self, item: IssueRecord, request: Request) -> None:
        handed = self._work_so_far(item)
        self.clone.keep(f"refs/squid/work/issue-{item.issue}/taken-{request.id}", handed.commit)
        changes = {"state": IssueState.TAKEN, "reason": f"you have it; `squid-bot give {item.issue}` hands it back"}
        with self.store.transaction():
            self.store.requests.settle(request)
            if (question := self.store.questions.live().get(topic_of(item.issue))) and question.note:
                item = replace(item, notes=(*item.notes, question.note))  # the question lapses with the move
            self.items.move(item, "taken", "is in your hands", **changes, handed=handed, approved_head=None)

    def _work_so_far(self, item: IssueRecord) -> Handed:
        """What the push gate has objected to is left uncommitted, or it would come back as the owner's own."""
        is_finished = item.pr is not None and not is_owed_a_run(item)
        run = self.store.runs.get(item.task.continues) if item.task.continues and not is_finished else None
        if run is None or run.tree in (None, run.start.tree) or run.start.conflicts or run.start.replaces:
            pushed = self.clone.fetch(item.branch) if item.pr and item.branch else None
            return Handed((not is_finished and item.task.given) or pushed or self.history.main(), is_finished)
        assert run.tree
        if run.objections:
            files = self.clone.scratch_commit(run.tree, (run.start.head,), "Not to be pushed")
            self.clone.keep(f"refs/squid/work/issue-{item.issue}/held-back", files)
            return Handed(run.start.head, is_finished, uncommitted=files)
        message = f"{one_line(item.title, 200)}\n\nThe work of {run.agent} so far."
        return Handed(self.clone.commit(run.tree, run.start.parents, message), is_finished)

    def _give(self, item: IssueRecord, handed: Handed, request: Request) -> None:
        commit, item = request.text, replace(item, handed=None)
        has_commits = commit != handed.commit
        commit = self._on_top_of_the_pushed(item, handed, commit) if has_commits else commit
        if has_commits and handed.is_finished and (pushed := self._pushed(item, commit)):
            item, has_commits = pushed, False
        with self.store.transaction():
            self.store.requests.settle(request)
            if has_commits:
                task = Task("fix" if item.pr else "edit", feedback=item.task.feedback, given=commit)
                item = replace(item, has_foreign_commits=True, setbacks=0)
                self.items.queue(item, Queue("you gave it back, and an agent goes on from your commits", task))
            elif handed.is_finished:
                self.items.await_checks(item, "given", f"is back, and PR #{item.pr} goes on")
            else:
                self.items.queue(item, Queue("you gave it back", item.task))

    def _on_top_of_the_pushed(self, item: IssueRecord, handed: Handed, commit: str) -> str:
        """After an amend, a reset or a rebase, a plain merge with the branch would bring back what they took out."""
        if item.pr is None or item.branch is None or not self.clone.remote_tip(item.branch):
            return commit
        pushed = self.clone.git.maybe("merge-base", handed.commit, self.clone.fetch(item.branch))
        if not pushed or self.clone.is_ancestor(pushed, commit):
            return commit
        joined = self.clone.commit(self.clone.tree_of(commit), (pushed, commit), "Take the owner's version")
        self.clone.keep(f"refs/squid/work/issue-{item.issue}/given-{joined[:12]}", joined)
        return joined

    def _pushed(self, item: IssueRecord, commit: str) -> IssueRecord | None:
        """None if the branch has moved in a way that conflicts."""
        try:
            return replace(self.publisher.publish_commit(item, commit), has_foreign_commits=True)
        except Overtaken:
            return None
