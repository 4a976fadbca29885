"""The one interface behind which all forges look alike.

Issues and pull requests share one series of numbers. An unknown number raises NotFound, an outage ServiceError,
and a write that the forge declines Refused. After any error a write may still have happened: read again.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from squid_bot.config.schema import MergeMethod
from squid_bot.errors import Refused, ServiceError
from squid_bot.finding import Finding
from squid_bot.forge.model import (
    Base,
    Check,
    CheckState,
    Comment,
    CommitChecks,
    Issue,
    ItemState,
    JobDetails,
    PullRequest,
    ReviewNote,
    Snapshot,
    WorkflowRun,
)


class Stale(Refused):
    """The head or the base moved since it was read. Judge again."""


class NotYet(Refused):
    """The forge waits for a check that has started again, or that it has yet to hear of."""


class Denied(ServiceError):
    """The token is missing or bad, or lacks a permission. Waiting does not cure it."""


class Rationed(ServiceError):
    """What is left of the hourly quota is kept for merging, which goes on."""


class Ci(Protocol):
    """What runs a repository's checks."""

    def label_starts_jobs(self, commit: str) -> bool:
        """Whether setting or removing any label on a pull request runs a job, by the CI's set-up at this commit."""

    def rerun_failed(self, run_id: int) -> None:
        """Starts the next attempt of a finished run, for all its failed jobs, on the commit that it first tested."""

    def dispatch(self, workflow: str, branch: str) -> None:
        """Starts the workflow with this file name on the branch's tip."""

    def dispatched(self, workflow: str, head: str) -> CommitChecks:
        """The newest dispatched run of that workflow on this commit. Such runs are not among a PR's own checks."""

    def job_log(self, job_id: int) -> Iterator[bytes]:
        """In chunks. Raises NotFound when it has expired or never existed."""

    def job_details(self, job_id: int) -> JobDetails: ...

    def workflow_runs(self, since: float, until: float) -> list[WorkflowRun]:
        """Every run created from `since` up to but not at `until`, oldest first, each as of its latest attempt."""

    def jobs(self, run_id: int) -> list[Check]:
        """Each execution in each attempt. A job that a later attempt merely carried over appears once."""


class Statuses(Protocol):
    """Where a forge shows the results of checks that ran elsewhere."""

    def post(self, commit: str, name: str, state: CheckState, description: str) -> None:
        """Replaces the status of that name. Only `success` may be shown as a pass, whatever states the forge has.

        The description is one redacted line of at most 140 characters.
        """


class Inspection(Protocol):
    """What `init` and `doctor` ask of a forge that others set up. It writes nothing."""

    def login(self) -> Iterator[Finding]:
        """Whom the fleet acts as, and each permission that is missing or cannot be confirmed."""

    def reads(self, snapshot: Snapshot, merged: Sequence[PullRequest]) -> Iterator[Finding]:
        """Tries each kind of read that the fleet depends on, with these as samples."""

    def set_up(self, base: Base) -> Iterator[Finding]:
        """What in the repository's rules and CI would stall the fleet, or waste runs."""

    def as_on_a_pull_request(self, commit: CommitChecks) -> CommitChecks:
        """Of the checks on a commit of the base, those that every pull request would get too."""


class Forge(Protocol):
    @property
    def ci(self) -> Ci: ...

    @property
    def inspection(self) -> Inspection | None: ...

    @property
    def statuses(self) -> Statuses | None: ...

    @property
    def home(self) -> str | None:
        """The repository as `host/owner/repo`, where texts can name it so. None if it lives only on this box."""

    @property
    def name(self) -> str:
        """For people."""

    @property
    def base_branch(self) -> str: ...

    @property
    def runs_checks_here(self) -> bool:
        """Whether its checks include the config's `[checks]`, on this box. A hosted forge's adapter says False."""

    @property
    def poll_seconds(self) -> float:
        """How long to leave between two calls of `poll`."""

    def prepare(self, tiers: Sequence[str] = ()) -> None:
        """Before a loop starts: raises Denied if it could not merge here, and creates the labels that people set."""

    def poll(self) -> bool:
        """Whether anything may have changed since the last call. Cheap."""

    def snapshot(self, only: int | None = None, with_comments: bool = False) -> Snapshot:
        """The base and every open pull request; with `only`, just that one if it is open.

        `with_comments` says that the comments on the fleet's own will be wanted, so they may come along.
        """

    def state_of(self, number: int) -> ItemState:
        """Of an issue or a pull request."""

    def state_elsewhere(self, reference: str) -> ItemState:
        """Of one in another repository. An issue that was closed as done counts as merged."""

    # Issues

    def issues(self, labels: Sequence[str] = (), closed_too: bool = False) -> list[Issue]:
        """The open issues, oldest first: all, or those with any of these labels."""

    def issue(self, number: int) -> Issue: ...

    def create_issue(self, title: str, body: str, labels: Sequence[str]) -> int: ...

    def edit_issue(self, number: int, title: str | None, body: str | None) -> None:
        """None leaves that as it is."""

    def close_issue(self, number: int) -> None: ...

    def reopen_issue(self, number: int) -> None: ...

    # Pull requests

    def pull_request(self, number: int) -> PullRequest:
        """In any state."""

    def find_pull_request(self, branch: str) -> PullRequest | None:
        """The newest, in any state, from this branch of the repository itself. A fork's never counts."""

    def open_draft(self, branch: str, title: str, body: str) -> int: ...

    def close_pull_request(self, number: int) -> None: ...

    def diff(self, number: int) -> str: ...

    def review_notes(self, number: int) -> list[ReviewNote]:
        """Each reviewer's standing request for changes, and the comments of unresolved threads."""

    def set_draft(self, number: int, draft: bool) -> bool:
        """False if it already was so."""

    def release_draft(self, pr: PullRequest) -> None:
        """Marks ready what a reading shows as a draft, without another look. Harmless if someone just has."""

    def merge(self, number: int, head: str, base_tip: str, method: MergeMethod, title: str, message: str) -> None:
        """Merges, or enters the merge queue, only if both branches still stand where they were judged."""

    def dequeue(self, number: int) -> None:
        """Takes it out of the merge queue."""

    def update_branch(self, number: int, head: str) -> None:
        """Merges the base into the pull request, only if the head is still `head`."""

    def is_branch_update(self, old_head: str, new_head: str) -> bool:
        """Whether `new_head` is the forge's own merge of the base into `old_head`, with nothing added."""

    # Labels and comments, on issues and pull requests alike. Adding or removing a label twice is harmless.

    def add_label(self, number: int, label: str) -> None: ...

    def remove_label(self, number: int, label: str) -> None: ...

    def remove_labels(self, issue: Issue, labels: Sequence[str]) -> None:
        """Those of them that this reading of the issue shows, in one write."""

    def comments(self, number: int) -> list[Comment]: ...

    def recent_comments(self, since: float) -> list[tuple[int, Comment]]:
        """Each with the number that it is on, in any state. It may hold older ones too."""

    def add_comment(self, number: int, body: str) -> None: ...

    def edit_comment(self, comment_id: int, body: str) -> None: ...


class OverBudget(ServiceError):
    """This reader has made as many requests as it was allowed."""


class MergedPull(Struct, frozen=True):
    number: int
    title: str
    branch: str
    head: str
    merged_at: float
    updated_at: float  # never before `merged_at`
    author: str = ""
    by_bot: bool = False
    fork: bool = False


class PastRun(Struct, frozen=True):
    """A workflow run, as of its latest attempt."""

    id: int
    workflow: str
    attempt: int
    conclusion: str | None  # in the forge's own words; None until it has finished
    created_at: float
    started_at: float  # of that attempt
    ended_at: float


class ForgeOverview(Struct, frozen=True):
    default_branch: str | None
    open_prs: int


class History(Protocol):
    """What has happened, for reports. Apart from `Forge`, because it only reads and its requests are counted."""

    @property
    def requests(self) -> int | None:
        """How many have been made. None where reading costs nothing."""

    def overview(self) -> ForgeOverview: ...

    def merged(self, since: float = 0) -> Iterator[MergedPull]:
        """Those merged at `since` or later, read as they are needed, the most recently updated first.

        One that is updated while the list is being read may come last.
        """

    def runs(self, since: float, until: float) -> list[PastRun]:
        """Every run created from `since` up to but not at `until`."""

    def jobs(self, run_id: int) -> list[Check]:
        """Each execution in each attempt, once."""


def last_merged(history: History, count: int) -> list[MergedPull]:
    """The newest first."""
    newest: list[MergedPull] = []
    for pull in history.merged():
        if len(newest) == count and all(pull.updated_at < kept.merged_at for kept in newest):
            break
        newest = sorted([*newest, pull], key=lambda it: (it.merged_at, it.number), reverse=True)[:count]
    return newest
