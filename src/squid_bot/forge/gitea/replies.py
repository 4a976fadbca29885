"""The parts of Gitea's replies that are used. It writes an empty list as null, and an unset time as one long ago."""

from datetime import datetime

from msgspec import Struct


def seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time and time.year > 1970 else None


class Version(Struct):
    version: str


class ApiSettings(Struct):
    max_response_items: int


class User(Struct):
    login: str
    email: str = ""


class Permissions(Struct):
    admin: bool = False
    push: bool = False


class Permission(Struct):
    permission: str


class Team(Struct):
    id: int
    permission: str = ""
    units_map: dict[str, str] | None = None

    def writes(self, unit: str) -> bool:
        level = (self.units_map or {}).get(f"repo.{unit}")
        return self.permission in ("admin", "owner") or level in ("write", "admin", "owner")


class Repo(Struct):
    id: int
    full_name: str
    default_branch: str
    permissions: Permissions
    empty: bool = False
    archived: bool = False
    mirror: bool = False
    has_issues: bool = False
    external_tracker: object = None
    has_pull_requests: bool = False
    has_actions: bool = False
    allow_squash_merge: bool = False
    allow_merge_commits: bool = False
    allow_rebase: bool = False
    open_pr_counter: int = 0


class Label(Struct):
    id: int
    name: str


class RepoName(Struct):
    full_name: str


class PullMark(Struct):
    merged: bool = False


class Written(Struct, kw_only=True):
    """Whatever has an author."""

    user: User | None = None
    original_author: str = ""

    @property
    def author(self) -> str:
        """What was imported from another forge is posted by whoever imported it, who does not vouch for it."""
        return f"{self.original_author} (imported)" if self.original_author else self.user.login if self.user else ""


class Item(Written, kw_only=True):
    """An issue, or a pull request as the list of issues shows it."""

    number: int
    title: str
    state: str
    created_at: datetime
    updated_at: datetime
    body: str = ""
    html_url: str = ""
    labels: list[Label] | None = None
    assignees: list[User] | None = None
    comments: int = 0
    pull_request: PullMark | None = None
    repository: RepoName | None = None


class PullEnd(Struct):
    label: str = ""  # the branch's name, even after it is deleted
    sha: str = ""
    repo_id: int = -1


class Pull(Item, kw_only=True):
    base: PullEnd
    head: PullEnd
    draft: bool = False
    mergeable: bool = False
    merged: bool = False
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None

    @property
    def is_a_forks(self) -> bool:
        """Any reader can push to `refs/for/main`. That has the repository's own id, and no branch."""
        return self.head.repo_id != self.base.repo_id or not self.head.label


class Comment(Written, kw_only=True):
    id: int
    created_at: datetime
    updated_at: datetime
    body: str = ""
    issue_url: str = ""
    pull_request_url: str = ""


class Event(Written, kw_only=True):
    type: str
    created_at: datetime
    body: str = ""
    label: Label | None = None
    old_title: str = ""
    new_title: str = ""
    ref_action: str = ""
    ref_issue: Item | None = None


class Push(Struct):
    """The body of a `pull_push` event."""

    commit_ids: list[str] | None = None


class Review(Written, kw_only=True):
    id: int
    state: str
    submitted_at: datetime
    body: str = ""
    official: bool = False
    dismissed: bool = False
    comments_count: int = 0


class ReviewComment(Comment, kw_only=True):
    path: str = ""
    position: int = 0
    original_position: int = 0
    resolver: User | None = None


class Commit(Struct):
    id: str


class Branch(Struct):
    commit: Commit
    required_approvals: int = 0
    enable_status_check: bool = False
    status_check_contexts: list[str] | None = None
    user_can_merge: bool = True


class Target(Struct):
    sha: str


class Ref(Struct):
    ref: str
    object: Target


class Status(Struct, frozen=True):
    id: int
    context: str
    status: str
    created_at: datetime
    description: str = ""
    target_url: str = ""


class Statuses(Struct):
    statuses: list[Status] | None = None


class Run(Struct):
    id: int
    run_number: int = 0  # counted in the repository, as its pages do. The id is counted in the server
    head_sha: str = ""
    path: str = ""
    event: str = ""
    status: str = ""
    conclusion: str = ""
    html_url: str = ""
    started_at: datetime | None = None


class Runs(Struct):
    workflow_runs: list[Run] | None = None


class Step(Struct):
    name: str
    conclusion: str | None = None


class Job(Struct):
    id: int
    name: str
    html_url: str = ""
    conclusion: str = ""
    run_attempt: int = 0
    steps: list[Step] | None = None


class Jobs(Struct):
    jobs: list[Job] | None = None


class Task(Struct):
    """One execution of a job."""

    id: int
    name: str
    run_number: int
    status: str
    created_at: datetime
    updated_at: datetime
    workflow_id: str = ""
    head_sha: str = ""
    head_branch: str = ""
    event: str = ""
    url: str = ""


class Tasks(Struct):
    workflow_runs: list[Task] | None = None


class Complaint(Struct):
    message: str = ""
