"""What a forge holds, in GitHub's shape. None always means unknown, and is read as neither good nor bad."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct, field

from squid_bot.config.schema import MERGE_METHODS, MergeMethod
from squid_bot.forge.labels import MERGE

# `blocked` awaits a person's approval to run. `cancelled` says nothing about the code.
CheckState = Literal["pending", "success", "failure", "skipped", "cancelled", "blocked"]
ItemState = Literal["open", "closed", "merged"]
Reference = int | str  # an issue or a pull request: its number, or for one elsewhere `owner/repo#1` or its URL
DISPATCH_EVENT = "workflow_dispatch"
NOT_RUN = "not_run"  # the conclusion of a check that this box will not run. Its summary says why
BASE_HISTORY = 4  # the base's tip, and the three commits before it


class Label(Struct, frozen=True):
    """Who set a label, and when."""

    by: str | None = None
    by_writer: bool | None = None
    at: float | None = None


class WorkflowRun(Struct, frozen=True):
    id: int
    workflow: str
    head: str
    created_at: float
    attempt: int = 1
    finished: bool = False
    conclusion: str | None = None  # in the forge's own words
    event: str = "pull_request"
    branch: str = ""
    url: str | None = None
    tested_base: str | None = None  # the base's commit that it merged the head with, where the forge says
    left_to_a_batch: bool = False  # it waits for a trial of several pull requests, which will stand for it
    on_draft: bool = False  # it saw, or may have seen, its pull request as a draft
    changed_by_draft: bool = False  # that may have changed what it did, so even its successes prove nothing
    about_the_code: bool = True  # unlike a review or a deployment that the forge runs of its own accord
    can_be_rerun: bool = True  # by the fleet. Otherwise its failures are treated as a third party's


class Check(Struct, frozen=True):
    """A job of a workflow run, or a third party's check or status, which has no run."""

    name: str
    state: CheckState
    conclusion: str | None = None  # in the forge's own words
    run_id: int | None = None
    job_id: int | None = None
    url: str | None = None  # where a person can read its log
    summary: str = ""  # a third party's own description
    attempt: int = 1
    created_at: float | None = None
    started_at: float | None = None
    completed_at: float | None = None

    @property
    def failed(self) -> bool:
        return self.state in ("failure", "cancelled", "blocked")


class CommitChecks(Struct, frozen=True):
    """The results that stand on one commit, and the runs that they come from. Superseded ones are left out."""

    sha: str
    checks: tuple[Check, ...] = ()
    runs: tuple[WorkflowRun, ...] = ()
    unreadable: str | None = None  # why this may not be all of them
    first_seen_at: float | None = None  # when its first check suite was made: the time of the push
    tested_base: str | None = None  # for checks with no run: the newest commit of the base that they can have had

    @property
    def running(self) -> bool:
        return any(check.state == "pending" for check in self.checks) or any(not run.finished for run in self.runs)

    def named(self, name: str) -> list[Check]:
        return [check for check in self.checks if check.name == name]

    def run_of(self, check: Check) -> WorkflowRun | None:
        return next((run for run in self.runs if run.id == check.run_id), None)

    def rerunnable(self, run_id: int | None) -> WorkflowRun | None:
        return next((run for run in self.runs if run.id == run_id and run.can_be_rerun), None)


class Conversion(Struct, frozen=True):
    """Who made a ready pull request a draft again, and when."""

    by: str
    at: float
    ours: bool = False  # with this fleet's own account, which may be the owner's too


class AwaitedRun(Struct, frozen=True):
    """One that the release of a draft starts, and that has not appeared."""

    workflow: str
    is_sure: bool  # no filter could keep it from starting


class BranchCommit(Struct, frozen=True):
    message: str
    co_author: str | None = None  # its author, as `Name <email>`, unless a squash credits them anyway


class Comment(Struct, frozen=True):
    id: int
    body: str
    author: str
    by_writer: bool | None
    ours: bool  # written with this fleet's own credentials
    created_at: float = 0


class IssueHandles(Struct, frozen=True):
    """How the forge wants an issue and its labels named in a write."""

    issue: str
    labels: dict[str, str]


class Issue(Struct, frozen=True):
    number: int
    title: str
    body: str = ""
    author: str = ""
    url: str | None = None
    state: ItemState = "open"
    labels: dict[str, Label] = field(default_factory=dict)
    assignees: tuple[str, ...] = ()
    open_prs: tuple[int, ...] = ()  # open pull requests that would close it
    merged_prs: tuple[int, ...] = ()  # those that did; read only for a single issue
    blocked_by: tuple[Reference, ...] = ()  # the forge's own list, apart from what the body says
    closed_as_done: bool = False  # whoever closed it said so, on a forge that asks
    created_at: float = 0
    edited_by_stranger_at: float | None = None  # the last change of its title or body by someone without write access
    comment_count: int = 0
    handles: IssueHandles | None = None


class PullRequest(Struct, frozen=True):
    number: int
    title: str
    base: str
    branch: str
    head: str
    checks: CommitChecks
    body: str = ""
    author: str = ""
    url: str | None = None
    state: ItemState = "open"
    draft: bool = False
    fork: bool = False
    labels: dict[str, Label] = field(default_factory=dict)
    mergeable: bool | None = True
    review: Literal["changes_requested", "required", "satisfied"] = "satisfied"
    obstacle: str | None = None  # why the forge would refuse a merge now, in words that tell a person what to do
    must_update: bool = False  # it is behind, and the forge merges only branches that are up to date
    goes_by_queue: bool = False  # the repository's merge queue would merge it
    enqueued: bool = False
    converted: Conversion | None = None
    awaited: tuple[AwaitedRun, ...] = ()
    commits: tuple[BranchCommit, ...] = ()  # oldest first; only in a snapshot of this one alone
    closes: tuple[int, ...] | None = None  # likewise, and only where the forge says
    comments: tuple[Comment, ...] | None = None  # all of them, where they came with it at no cost
    issue: Issue | None = None  # the first that it closes, likewise
    handle: str = ""  # how the forge wants it named in a write
    created_at: float = 0
    updated_at: float = 0  # moves with each comment and review, so that they are read only when there is news
    ready_at: float | None = None  # when it was last marked ready
    forced_at: float | None = None  # its last forced push. Needed only where `checks.first_seen_at` may be unknown
    merged_at: float | None = None
    merge_commit: str | None = None
    merged_onto: str | None = None  # the base before that, where the forge says

    @property
    def is_older_than_its_approval(self) -> bool:
        """Its head is known to have been there when it was labelled for merging."""
        label, pushed_at = self.labels.get(MERGE), self.checks.first_seen_at
        return label is not None and label.at is not None and pushed_at is not None and label.at > pushed_at

    def has_from_a_writer(self, label: str) -> bool:
        return label in self.labels and self.labels[label].by_writer is True


class Base(Struct, frozen=True):
    name: str
    commits: tuple[CommitChecks, ...]  # the newest BASE_HISTORY, tip first
    required: frozenset[str] = frozenset()  # what the forge itself requires
    approvals: int = 0  # likewise
    merge_methods: tuple[MergeMethod, ...] = MERGE_METHODS  # those that it allows

    @property
    def tip(self) -> str:
        return self.commits[0].sha


class Snapshot(Struct, frozen=True):
    """One reading."""

    base: Base
    pull_requests: tuple[PullRequest, ...]  # the open ones, oldest first


class ReviewNote(Struct, frozen=True):
    """A review that asks for changes, or a comment in an unresolved thread."""

    id: int
    body: str
    author: str
    by_writer: bool | None
    requests_changes: bool = False
    path: str | None = None
    line: int | None = None
    created_at: float = 0


class Annotation(Struct, frozen=True):
    level: str  # notice, warning or failure
    message: str
    path: str | None = None
    line: int | None = None


class JobStep(Struct, frozen=True):
    name: str
    conclusion: str | None


class JobDetails(Struct, frozen=True):
    """What the forge knows of a job, apart from its log."""

    annotations: tuple[Annotation, ...] = ()
    steps: tuple[JobStep, ...] | None = None


@dataclass(frozen=True)
class Reading:
    """The forge at one time, which every subject's turn shares."""

    serial: int
    issues: Mapping[int, Issue]  # those that are queued
    snapshot: Snapshot
    issues_fault: Exception | None = None  # why `issues` is empty. That stops no merge
    merges: int = 0  # the merge lock's count as it began
