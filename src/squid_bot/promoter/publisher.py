"""Takes a finished edit to a draft pull request. Each step can be repeated after a crash."""

from itertools import count

from msgspec.structs import replace

from squid_bot.config.schema import PullRequestStyle
from squid_bot.errors import SquidError
from squid_bot.forge import labels
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.promoter.description import describe
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Run, Start

_SUBJECTS = {"fix": "Fix the failed checks", "resolve": "Resolve conflicts", "redo": "Make the edit afresh"}


class Overtaken(SquidError):
    """Someone pushed to the branch during the run, and the two changes conflict."""


class Publisher:
    def __init__(self, style: PullRequestStyle, forge: Forge, store: Store, clone: Clone) -> None:
        self._style = style
        self._forge = forge
        self._store = store
        self._clone = clone

    def publish(self, item: IssueRecord, run: Run, tree: str) -> IssueRecord:
        """The item as it stands once its pull request holds the edit. The caller stores it."""
        branch = item.branch or self._unused_branch(item.issue)
        item = self._store.items.put(replace(item, branch=branch))
        title, body = describe(item, run.agent, self._style)
        commit = run.commit or self._clone.commit(tree, run.start.parents, _SUBJECTS.get(run.task.kind, title))
        self._store.runs.put(replace(run, commit=commit))
        item = self._push_for(item, branch, commit, run.start.replaces)
        number = item.pr or self._open_draft(branch, title, body)
        if item.role == "repair":
            self._forge.add_label(number, labels.FIXES_MAIN)
        return replace(item, pr=number, author=run.agent)

    def publish_start(self, item: IssueRecord, start: Start) -> IssueRecord:
        """For a pull request that needs nothing but main taken in."""
        assert item.branch
        return self._push_for(item, item.branch, start.head, start.replaces)

    def _push_for(self, item: IssueRecord, branch: str, commit: str, replaces: str | None) -> IssueRecord:
        if item.pr:
            item = self._without_its_label(item, item.pr)
        head = self._replace(item, commit, branch, replaces) if replaces else self._push(commit, branch)
        foreign = item.has_foreign_commits or head != commit
        return replace(item, seen_head=head, approved_head=None, has_foreign_commits=foreign)

    def _replace(self, item: IssueRecord, commit: str, branch: str, old_head: str) -> str:
        """The one forced push. Nothing else takes a commit that main has dropped out of the branch's history."""
        theirs = self._clone.fetch(branch)
        if self._clone.is_ancestor(commit, theirs):
            return theirs
        if theirs != old_head:
            raise Overtaken(f"someone pushed to {branch} while it was being moved onto main")
        self._clone.keep(f"refs/squid/work/issue-{item.issue}/replaced-{old_head[:12]}", old_head)
        self._clone.push(commit, branch, replacing=old_head)
        return commit

    def _without_its_label(self, item: IssueRecord, number: int) -> IssueRecord:
        """First it notes whether a person took the label off during the run, which would no longer show."""
        if item.labelled:
            by_person = not self._forge.pull_request(number).has_from_a_writer(labels.MERGE)
            item = self._store.items.put(replace(item, labelled=False, unlabelled_by_person=by_person))
        self._forge.remove_label(number, labels.MERGE)
        return item

    def _unused_branch(self, issue: int) -> str:
        stem = f"{labels.FLEET_BRANCH_PREFIX}issue-{issue}"
        names = (stem if attempt == 1 else f"{stem}-{attempt}" for attempt in count(1))
        return next(
            name for name in names if not self._clone.remote_tip(name) and not self._forge.find_pull_request(name)
        )

    def _push(self, commit: str, branch: str) -> str:
        """The branch's confirmed tip, which holds the commit and whatever others pushed meanwhile."""
        clone = self._clone
        if theirs := clone.remote_tip(branch):
            clone.bring(theirs)
        if theirs and clone.is_ancestor(commit, theirs):
            return theirs
        if theirs and not clone.is_ancestor(theirs, commit):
            merged = clone.merge(commit, theirs)
            if merged.conflicts:
                raise Overtaken(f"someone pushed to {branch} during the run, and the changes conflict")
            commit = clone.commit(merged.tree, (commit, theirs), f"Merge {branch}")
        clone.push(commit, branch)
        if clone.remote_tip(branch) != commit:
            raise SquidError(f"{branch} does not stand at {commit[:8]} after the push")
        return commit

    def _open_draft(self, branch: str, title: str, body: str) -> int:
        existing = self._forge.find_pull_request(branch)
        return existing.number if existing else self._forge.open_draft(branch, title, body)
