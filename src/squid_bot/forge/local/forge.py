"""The local forge's pull requests and merges."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.checks.local_ci import LocalCi
from squid_bot.clock import Clock
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config, MergeMethod
from squid_bot.errors import NotFound, Refused
from squid_bot.files import locked
from squid_bot.forge.labels import FLEET_BRANCH_PREFIX, closed_by
from squid_bot.forge.local.branches import Branches
from squid_bot.forge.local.records import LocalPull, LocalRecords
from squid_bot.forge.local.tracker import OWNER, LocalTracker
from squid_bot.forge.model import (
    BASE_HISTORY,
    Base,
    Check,
    CommitChecks,
    JobDetails,
    PullRequest,
    ReviewNote,
    Snapshot,
    WorkflowRun,
)
from squid_bot.forge.protocol import Stale
from squid_bot.git.command import GitError
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.store.store import Store


class LocalForge(LocalTracker):
    name = "the local forge"
    runs_checks_here = True
    poll_seconds = 5.0

    def __init__(
        self,
        config: Config,
        paths: StatePaths,
        store: Store,
        branches: Branches,
        environment: JobEnvironment,
        clock: Clock,
    ) -> None:
        super().__init__(LocalRecords(store.database), clock)
        self.base_branch = branches.base
        self._branches = branches
        self._clone = branches.clone
        self._required = frozenset(config.checks)
        self._lock = paths.root / "forge.lock"
        jobs = CheckJobs(config.promoter, paths, self._clone, environment)
        self._ci = LocalCi(config.checks, self._records, branches, jobs, store.ledger, clock, environment.pool.size)
        self._last_seen: object = None
        self._watch_uncommitted = False

    def prepare(self, tiers: Sequence[str] = ()) -> None:
        self._branches.tips()  # raises if there is no base branch

    def poll(self) -> bool:
        with locked(self._lock):
            tips = self._branches.tips()
            pulls = [self._caught_up(pull, tips) for pull in self._records.pulls.on("open")]
            self._ci.advance(tips[self.base_branch], [pull for pull in pulls if pull.state == "open"])
        uncommitted = self._branches.uncommitted() if self._watch_uncommitted else None
        before, self._last_seen = self._last_seen, (tips, pulls, self._records.active_runs(), uncommitted)
        return before != self._last_seen

    def busy(self) -> bool:
        return bool(self._records.active_runs())

    def snapshot(self, only: int | None = None) -> Snapshot:
        pulls = [pull for pull in self._records.pulls.on("open") if only in (None, pull.number)]
        tips = self._branches.tips()
        commits = tuple(
            self._ci.results(sha, None) for sha in self._branches.history(tips[self.base_branch], BASE_HISTORY)
        )
        uncommitted = self._branches.uncommitted() if any(not pull.draft for pull in pulls) else []
        self._branches.bring({pull.branch: tips.get(pull.branch, pull.head) for pull in pulls})  # all at once
        views = [self._view(pull, tips, uncommitted) for pull in pulls]
        if only is None:
            self._watch_uncommitted = any(view.obstacle for view in views)
        return Snapshot(Base(self.base_branch, commits, self._required), tuple(v for v in views if v.state == "open"))

    def pull_request(self, number: int) -> PullRequest:
        return self._view(self._pull(number), self._branches.tips(), self._branches.uncommitted())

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

    def set_draft(self, number: int, draft: bool) -> None:
        pull = self._open_pull(number)
        if pull.draft != draft:
            self._change(number, draft=draft, ready_at=pull.ready_at if draft else self._clock.now())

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
        parents = self._clone.git("rev-parse", f"{new_head}^@").split()
        if len(parents) != 2 or parents[0] != old_head:
            return False
        merged = self._clone.merge(parents[1], old_head)
        from_base = self._clone.is_ancestor(parents[1], self._branches.tips()[self.base_branch])
        return from_base and not merged.conflicts and merged.tree == self._clone.tree_of(new_head)

    def rerun_failed(self, run_id: int) -> None:
        self._ci.rerun_failed(run_id)

    def dispatch(self, workflow: str, branch: str) -> None:
        raise Refused(f"the local forge cannot run the workflow {workflow}; add its command to [checks]")

    def dispatched(self, workflow: str, head: str) -> CommitChecks:
        return CommitChecks(head)

    def job_log(self, job_id: int) -> Iterator[bytes]:
        record = self._records.logs.get(job_id)
        try:
            with open(record.path if record else "", "rb") as log:
                yield from iter(partial(log.read, 1 << 20), b"")
        except FileNotFoundError:
            raise NotFound(f"the log of job {job_id} is not kept") from None

    def job_details(self, job_id: int) -> JobDetails:
        return JobDetails()

    def workflow_runs(self, since: float, until: float) -> list[WorkflowRun]:
        return [record.run for record in self._records.runs.all() if since <= record.run.created_at < until]

    def jobs(self, run_id: int) -> list[Check]:
        return list(self._ci.run(run_id).jobs)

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
        self._branches.bring({pull.branch: head})
        return head

    def _landed(self, pull: LocalPull, base_tip: str) -> bool:
        """True when the base took the merge, and the process died before it could record that."""
        return pull.state == "open" and bool(pull.merge_commit and self._clone.is_ancestor(pull.merge_commit, base_tip))

    def _caught_up(self, pull: LocalPull, tips: dict[str, str]) -> LocalPull:
        """The record, after taking in what happened in git."""
        if self._landed(pull, tips[self.base_branch]):
            return self._conclude_merge(pull)
        if pull.branch not in tips:
            return self._change(pull.number, state="closed")
        head = self._head(pull, tips)
        return pull if head == pull.head else self._change(pull.number, head=head)

    def _merged_with_base(self, number: int, head: str) -> tuple[LocalPull, str, str]:
        """The pull request, the base's tip, and the tree of the two together."""
        tips = self._branches.tips()
        self._caught_up(self._open_pull(number), tips)
        pull = self._open_pull(number)
        if pull.head != head:
            raise Stale(f"the head of #{number} moved")
        merged = self._clone.merge(tips[self.base_branch], head)
        if merged.conflicts:
            raise Stale(f"#{number} conflicts with {self.base_branch}")
        return pull, tips[self.base_branch], merged.tree

    def _conclude_merge(self, pull: LocalPull) -> LocalPull:
        if pull.branch.startswith(FLEET_BRANCH_PREFIX):
            with suppress(GitError):  # it stays if it is checked out, or has moved
                self._clone.delete_remote_branch(pull.branch, pull.head)
        with self._records.transaction():
            for number in closed_by(pull.body):
                with suppress(NotFound):
                    self.close_issue(number)
            return self._change(pull.number, state="merged", merged_at=self._clock.now())

    def _view(self, pull: LocalPull, tips: dict[str, str], uncommitted: list[str]) -> PullRequest:
        base_tip, head = tips[self.base_branch], self._head(pull, tips)
        state = "merged" if self._landed(pull, base_tip) else pull.state
        merged = self._clone.merge(base_tip, head) if state == "open" else None
        return PullRequest(
            number=pull.number,
            title=pull.title,
            body=pull.body,
            author=OWNER,
            base=self.base_branch,
            branch=pull.branch,
            head=head,
            checks=self._ci.results(head, pull.number),
            state=state,
            draft=pull.draft,
            labels=pull.labels,
            mergeable=not merged.conflicts if merged else None,
            obstacle=self._branches.obstacle(base_tip, merged.tree, uncommitted) if merged else None,
            created_at=pull.created_at,
            updated_at=max((comment.created_at for comment in self.comments(pull.number)), default=pull.created_at),
            ready_at=pull.ready_at,
            merged_at=pull.merged_at,
            merge_commit=pull.merge_commit if state == "merged" else None,
        )
