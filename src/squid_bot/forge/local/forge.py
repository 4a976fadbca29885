"""The local forge's branches, pull requests and merges, and their history."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import MergeMethod
from squid_bot.errors import NotFound, Refused, SquidError, UsageError
from squid_bot.files import is_locked, locked
from squid_bot.forge.local.records import OWNER, LocalPull, LocalRecords, LocalRun, LocalTracker
from squid_bot.forge.model import (
    BASE_HISTORY,
    Base,
    BranchCommit,
    Check,
    CommitChecks,
    PullRequest,
    ReviewNote,
    Snapshot,
)
from squid_bot.forge.protocol import Ci, ForgeOverview, MergedPull, PastRun, Stale
from squid_bot.forge.references import closed_by
from squid_bot.git.checkout import Checkout
from squid_bot.git.clone import Clone, lock_of
from squid_bot.git.command import GitError
from squid_bot.lazy import cached_property
from squid_bot.store.database import Database
from squid_bot.text import listing


class Branches:
    """The git side: the owner's repository holds the branches, and the fleet's clone does the work."""

    def __init__(self, checkout: Checkout, clone: Clone, base: str) -> None:
        self.checkout = checkout
        self.clone = clone
        self.base = base

    def tips(self) -> dict[str, str]:
        """Each branch's tip. The base's commits are in the clone afterwards."""
        tips = self.checkout.branches()
        if self.base not in tips:
            raise UsageError(f"{self.checkout.root} has no branch {self.base!r}; correct [repository] base")
        self.clone.bring(tips[self.base])
        return tips

    def why_busy(self) -> str | None:
        return self.checkout.why_busy(self.base)

    def uncommitted(self) -> list[str]:
        """The owner's unsaved work where the base is checked out."""
        folder = self.checkout.folder_on(self.base)
        return self.checkout.uncommitted(folder) if folder else []

    def obstacle(self, base_tip: str, tree: str, uncommitted: list[str]) -> str | None:
        """Why the base cannot be moved to this tree now."""
        changed = self.clone.changed_paths(base_tip, tree) if uncommitted else []
        touched = [path for path in changed if any(self._collides(path, theirs) for theirs in uncommitted)]
        return (
            f"merging would touch your uncommitted work in {listing(touched)}; commit or stash it"
            if touched
            else self.why_busy()
        )

    def _collides(self, path: str, uncommitted: str) -> bool:
        if uncommitted.endswith("/") and path.startswith(uncommitted):  # in an untracked folder
            return ((self.checkout.folder_on(self.base) or self.checkout.root) / path).exists()
        return path == uncommitted

    def advance_base(self, base_tip: str, commit: str) -> None:
        """What the owner is doing in the checkout passes, so it is a fault to try again after, and no verdict."""
        if reason := self.obstacle(base_tip, commit, self.uncommitted()):
            raise SquidError(reason)
        self._require_base_at(base_tip)
        try:
            self.checkout.fast_forward(self.base, commit, self.clone.path, lock_of(self.clone.path))
        except GitError as error:
            self._require_base_at(base_tip)
            raise SquidError(f"cannot fast-forward {self.base} in {self.checkout.root}: {error}") from None

    def _require_base_at(self, tip: str) -> None:
        if self.checkout.branches().get(self.base) != tip:
            raise Stale(f"{self.base} moved")


class OwnCi(Ci, Protocol):
    """The checks that run on this box."""

    required: frozenset[str]

    def results(self, commit: str, pr: int | None) -> CommitChecks: ...


class LocalForge(LocalTracker):
    name = "the local forge"
    runs_checks_here = True
    poll_seconds = 5.0
    home = inspection = statuses = None

    def __init__(self, records: LocalRecords, branches: Branches, ci: OwnCi, lock: Path, clock: Clock) -> None:
        super().__init__(records, clock)
        self.base_branch = branches.base
        self.ci = ci
        self._branches = branches
        self._clone = branches.clone
        self._lock = lock
        self._last_seen: object = None
        self._watch_the_checkout = False

    def prepare(self, tiers: Sequence[str] = ()) -> None:
        self._branches.tips()  # raises if there is no base branch

    def poll(self) -> bool:
        tips = self._branches.tips()
        for pull in self._records.pulls.on("open"):
            if self._has_moved(pull, tips) and not is_locked(self._lock):  # a merge that is going ends by itself
                with locked(self._lock):
                    self._catch_up(self._pull(pull.number), self._branches.tips())
        checkout = (self._branches.uncommitted(), self._branches.why_busy()) if self._watch_the_checkout else None
        seen = (tips, self._records.pulls.on("open"), self._records.active_runs(), checkout)
        before, self._last_seen = self._last_seen, seen
        return before != seen

    def snapshot(self, only: int | None = None, with_comments: bool = False) -> Snapshot:
        pulls = [pull for pull in self._records.pulls.on("open") if only in (None, pull.number)]
        tips = self._branches.tips()
        commits = tuple(self.ci.results(sha, None) for sha in self._clone.history(tips[self.base_branch], BASE_HISTORY))
        uncommitted = cache(self._branches.uncommitted)
        views = [self._view(pull, tips, uncommitted) for pull in pulls]
        if only is None:
            self._watch_the_checkout = any(view.obstacle for view in views)
        else:
            views = [replace(view, commits=self._commits(view, tips[self.base_branch])) for view in views]
        return Snapshot(Base(self.base_branch, commits, self.ci.required), tuple(v for v in views if v.state == "open"))

    def pull_request(self, number: int) -> PullRequest:
        return self._view(self._pull(number), self._branches.tips(), self._branches.uncommitted)

    def find_pull_request(self, branch: str) -> PullRequest | None:
        numbers = [pull.number for pull in self._records.pulls.all() if pull.branch == branch]
        return self.pull_request(numbers[-1]) if numbers else None

    def open_draft(self, branch: str, title: str, body: str) -> int:
        head = self._branches.tips().get(branch)
        with self._records.transaction():
            if head is None or branch == self.base_branch:
                raise Refused(f"there is no branch {branch!r} to open a pull request from")
            if any(pull.branch == branch for pull in self._records.pulls.on("open")):
                raise Refused(f"branch {branch!r} already has an open pull request")
            number = self._records.next_number("local_item")
            self._records.pulls.put(LocalPull(number, title, body, branch, head, {}, self._clock.now()))
        return number

    def close_pull_request(self, number: int) -> None:
        with locked(self._lock):
            self._change(self._open_pull(number).number, state="closed")

    def diff(self, number: int) -> str:
        pull, tips = self._pull(number), self._branches.tips()
        if pull.state == "merged" and pull.merged_onto and pull.merge_commit:
            return self._clone.diff(pull.merged_onto, pull.merge_commit)
        return self._clone.diff(tips[self.base_branch], self._head(pull, tips))

    def review_notes(self, number: int) -> list[ReviewNote]:
        return []  # the owner reviews with comments and questions here

    def set_draft(self, number: int, draft: bool) -> bool:
        pull = self._open_pull(number)
        if pull.draft != draft:
            self._change(number, draft=draft, ready_at=pull.ready_at if draft else self._clock.now())
        return pull.draft != draft

    def release_draft(self, pr: PullRequest) -> None:
        self.set_draft(pr.number, False)

    def merge(self, number: int, head: str, base_tip: str, method: MergeMethod, title: str, message: str) -> None:
        with locked(self._lock):
            pull, tip_now, tree = self._merged_with_base(number, head)
            if tip_now != base_tip:
                raise Stale(f"{self.base_branch} moved")
            if pull.draft:
                raise Refused(f"#{number} is still a draft")
            parents = (base_tip, head) if method == "merge" else (base_tip,)
            adds_nothing = tree == self._clone.tree_of(base_tip)  # another one has made the same edit
            commit = base_tip if adds_nothing else self._clone.commit(tree, parents, f"{title}\n\n{message}".strip())
            pull = self._change(number, head=head, merge_commit=commit, merged_onto=base_tip)
            self._branches.advance_base(base_tip, commit)
            self._conclude_merge(pull)

    def dequeue(self, number: int) -> None:
        raise Refused("the local forge has no merge queue")

    def update_branch(self, number: int, head: str) -> None:
        with locked(self._lock):
            pull, base_tip, tree = self._merged_with_base(number, head)
            if self._clone.is_ancestor(base_tip, head):
                raise Refused(f"#{number} already holds all of {self.base_branch}")
            self._clone.push(self._clone.commit(tree, (head, base_tip), f"Merge {self.base_branch}"), pull.branch)

    def is_branch_update(self, old_head: str, new_head: str) -> bool:
        return self._clone.only_takes_in(self._branches.tips()[self.base_branch], old_head, new_head)

    def _commits(self, pr: PullRequest, base_tip: str) -> tuple[BranchCommit, ...]:
        """The squash is the fleet's own commit, so every other author is a co-author."""
        if pr.state != "open" or pr.checks.unreadable:
            return ()
        own_address = f"<{self._clone.identity.email}>"
        commits = self._clone.commits_beyond(base_tip, pr.head)
        return tuple(BranchCommit(it.message, None if it.author.endswith(own_address) else it.author) for it in commits)

    def _pull(self, number: int) -> LocalPull:
        if pull := self._records.pulls.get(number):
            return pull
        raise NotFound(f"there is no pull request #{number}")

    def _open_pull(self, number: int) -> LocalPull:
        pull = self._pull(number)
        if pull.state != "open":
            raise Refused(f"#{number} is already {pull.state}")
        return pull

    def _change(self, number: int, **changes: object) -> LocalPull:
        with self._records.transaction():
            return self._records.pulls.put(replace(self._pull(number), **changes))

    def _head(self, pull: LocalPull, tips: dict[str, str]) -> str:
        head = tips.get(pull.branch, pull.head) if pull.state == "open" else pull.head
        self._clone.bring(head)
        return head

    def _landed(self, pull: LocalPull, base_tip: str) -> bool:
        """True when the base took the merge, and the process has not yet recorded that, or died first."""
        return pull.state == "open" and bool(pull.merge_commit and self._clone.is_ancestor(pull.merge_commit, base_tip))

    def _has_moved(self, pull: LocalPull, tips: dict[str, str]) -> bool:
        return tips.get(pull.branch) != pull.head or self._landed(pull, tips[self.base_branch])

    def _catch_up(self, pull: LocalPull, tips: dict[str, str]) -> None:
        """Makes the record take in what happened in git."""
        if self._landed(pull, tips[self.base_branch]):
            self._conclude_merge(pull)
        elif pull.state == "open" and pull.branch not in tips:
            self._change(pull.number, state="closed")
        elif pull.state == "open" and tips[pull.branch] != pull.head:
            self._change(pull.number, head=tips[pull.branch])

    def _merged_with_base(self, number: int, head: str) -> tuple[LocalPull, str, str]:
        """The pull request, the base's tip, and the tree of the two together."""
        tips = self._branches.tips()
        self._catch_up(self._open_pull(number), tips)
        pull = self._open_pull(number)
        if pull.head != head:
            raise Stale(f"the head of #{number} moved")
        merged = self._clone.merge(tips[self.base_branch], self._head(pull, tips))
        if merged.conflicts:
            raise Stale(f"#{number} conflicts with {self.base_branch}")
        return pull, tips[self.base_branch], merged.tree

    def _conclude_merge(self, pull: LocalPull) -> LocalPull:
        with self._records.transaction():
            for number in closed_by(pull.body):
                if isinstance(number, int):
                    with suppress(NotFound):
                        self.close_issue(number)
            return self._change(pull.number, state="merged", merged_at=self._clock.now())

    def _view(self, pull: LocalPull, tips: dict[str, str], uncommitted: Callable[[], list[str]]) -> PullRequest:
        """A fault in reading one pull request makes only that one unreadable."""
        base_tip, head = tips[self.base_branch], tips.get(pull.branch, pull.head) if pull.state == "open" else pull.head
        state = "merged" if self._landed(pull, base_tip) else pull.state
        checks, merged, obstacle = self.ci.results(head, pull.number), None, None
        try:
            merged = self._clone.merge(base_tip, self._head(pull, tips)) if state == "open" else None
            if merged and not pull.draft and all(it.state not in ("pending", "skipped") for it in checks.checks):
                obstacle = self._branches.obstacle(base_tip, merged.tree, uncommitted())
        except GitError as error:
            checks = replace(checks, unreadable=str(error))
        return PullRequest(
            number=pull.number,
            title=pull.title,
            body=pull.body,
            author=OWNER,
            base=self.base_branch,
            branch=pull.branch,
            head=head,
            checks=checks,
            state=state,
            draft=pull.draft,
            labels=pull.labels,
            mergeable=not merged.conflicts if merged else None,
            obstacle=obstacle,
            created_at=pull.created_at,
            updated_at=max((comment.created_at for comment in self.comments(pull.number)), default=pull.created_at),
            ready_at=pull.ready_at,
            merged_at=pull.merged_at,
            merge_commit=pull.merge_commit if state == "merged" else None,
            merged_onto=pull.merged_onto if state == "merged" else None,
        )


class LocalHistory:
    requests = None

    def __init__(self, database: Database, base_branch: str) -> None:
        self._records = LocalRecords(database)
        self._base_branch = base_branch

    def overview(self) -> ForgeOverview:
        return ForgeOverview(self._base_branch, len(self._records.pulls.on("open")))

    def merged(self, since: float = 0) -> Iterator[MergedPull]:
        pulls = [
            MergedPull(pull.number, pull.title, pull.branch, pull.head, pull.merged_at, pull.merged_at, OWNER)
            for pull in self._records.pulls.on("merged")
            if pull.merged_at is not None and pull.merged_at >= since
        ]
        return iter(sorted(pulls, key=lambda pull: pull.merged_at, reverse=True))

    def runs(self, since: float, until: float) -> list[PastRun]:
        return [_past_run(record) for record in self._runs.values() if since <= record.run.created_at < until]

    def jobs(self, run_id: int) -> list[Check]:
        return list(self._runs[run_id].jobs)

    @cached_property
    def _runs(self) -> dict[int, LocalRun]:
        return {record.run.id: record for record in self._records.runs.all()}


def _past_run(record: LocalRun) -> PastRun:
    run = record.run
    latest = [job for job in record.jobs if job.attempt == run.attempt]
    started_at = min((job.created_at for job in latest if job.created_at), default=run.created_at)
    ended_at = max((job.completed_at for job in latest if job.completed_at), default=started_at)
    return PastRun(run.id, run.workflow, run.attempt, run.conclusion, run.created_at, started_at, ended_at)
