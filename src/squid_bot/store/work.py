"""What the promoter knows: each issue that it took on, and each run of an agent."""

import re
from collections.abc import Sequence
from typing import ClassVar, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.store.receipts import WorkKind
from squid_bot.store.states import IssueState

# edit: from main. fix: on the PR, after a failed check or a review. resolve: on the PR, with main's conflicts marked.
# redo: from main again, when the conflicts could not be resolved. review: judges the PR and changes nothing.
# plan: splits the issue and changes nothing. revert: takes merges back, which needs no run.
TaskKind = Literal["edit", "fix", "resolve", "redo", "review", "plan", "revert"]
Level = Literal["none", "lint", "targeted", "full"]
_TICK = re.compile(r"\[[xX ]\]")
MOST_FILES = 500  # of one edit, that are remembered


class Part(Struct, frozen=True):
    """Of a plan, as an agent wrote it."""

    SUSPECTED: ClassVar[str] = "the pull request's text says"  # begins the flaw of a plan that may not be due at all

    title: str
    body: str = ""
    kind: WorkKind | None = None
    after: tuple[int, ...] = ()  # positions in the plan, counted from 1


class Parentage(Struct, frozen=True):
    """Says that an issue is a part of another."""

    issue: int
    parent: int
    request: str  # what a person asked for, in the first issue of the line
    labelled_kind: WorkKind | None = None
    claimed_kind: WorkKind | None = None


class Handed(Struct, frozen=True):
    """The work as the owner took it over."""

    commit: str
    is_finished: bool  # all of it is in the pull request, and no run is owed
    uncommitted: str | None = None  # a commit of the files, where they may not be pushed as they are


class _HasAnId(Protocol):
    @property
    def id(self) -> int: ...


class Task(Struct, frozen=True):
    """What an issue's next run is to do."""

    kind: TaskKind = "edit"
    digest: str | None = None  # JSON, as `ci-digest --json` prints it
    report: str = ""  # the same for reading
    feedback: str = ""  # what a reviewer wants changed
    objections: tuple[str, ...] = ()  # why the last run's edit was not pushed
    retried: bool = False  # by the owner, so the checks get another go even if the run changes nothing
    continues: int | None = None  # an unfinished run, whose worktree this one takes over
    tree: str | None = None  # the files as that run left them, should the worktree be gone
    evidence: str = ""  # its objections to the pull request
    steering: tuple[str, ...] = ()  # what the owner has said since the last run began
    given: str | None = None  # the owner's commit, from which it goes on
    plan_flaw: str = ""  # why the last run's plan was of no use

    @property
    def is_read_only(self) -> bool:
        return self.kind in ("review", "plan")

    @property
    def is_only_suspected(self) -> bool:
        return self.plan_flaw.startswith(Part.SUSPECTED)

    def afresh(self) -> "Task":
        """The same task, without the work of any earlier run."""
        return replace(self, continues=None, tree=None, objections=(), plan_flaw="")


Role = Literal["work", "repair", "lessons", "undo"]  # a repair is of a red main


class IssueRecord(Struct, frozen=True):
    issue: int
    title: str
    body: str  # as approved
    tier: int  # 0 is the most urgent
    queued_at: float
    role: Role = "work"
    state: IssueState = IssueState.QUEUED
    reason: str = ""  # empty while it only waits for its turn
    task: Task = Task()
    notes: tuple[str, ...] = ()  # the owner's words, for every later brief
    steering: tuple[str, ...] = ()  # what the owner has said that no run has heard yet
    last_comment: int | None = None  # the newest on the issue that has been taken in. None before the first look
    comment_count: int | None = None  # at that look
    agent: str = ""  # that a writer's label has picked
    run: int | None = None  # the latest
    author: str | None = None  # the agent that last edited
    proposal: str = ""  # the agent's title and body for the pull request
    labelled_kind: WorkKind | None = None  # by a label that a writer set
    claimed_kind: WorkKind | None = None  # the strictest that an agent has proposed
    objections_told: tuple[str, ...] = ()  # the rules of evidence that an agent has had a run to satisfy
    waived_grounds: tuple[str, ...] = ()  # of the objections that the owner has overruled
    unlabelled_at: float | None = None  # since when its open issue has had no tier's label
    awaits: tuple[int | str, ...] = ()  # its dependencies that are not met; those in other repositories by name
    undone: tuple[int | str, ...] = ()  # dependencies that were closed without being done
    waived: tuple[int | str, ...] = ()  # those that the owner said to go ahead without

    branch: str | None = None
    pr: int | None = None
    seen_head: str | None = None  # the head that the state and the task are about
    head_seen_at: float = 0
    reviewed_head: str | None = None  # by an agent
    approved_head: str | None = None
    approved_by: str | None = None
    labelled: bool = False  # the fleet set shepherd:merge, and has not taken it off
    unlabelled_by_person: bool = False  # then no later head is approved without the owner
    has_foreign_commits: bool = False
    feedback_read_at: float = 0  # the pull request's `updated_at` then
    feedback_handled: tuple[str, ...] = ()

    files: tuple[str, ...] = ()  # that its edit touches, as last seen
    contested: tuple[str, ...] = ()  # those that were last in conflict with main
    claimed_at: float = 0  # when a run began to resolve that

    parentage: Parentage | None = None
    plan: tuple[Part, ...] = ()  # for the work that remains once any pull request has merged
    is_split: bool = False  # nothing but its plan remains
    is_plan_approved: bool = False
    parts: tuple[int, ...] = ()  # the issues that were made of it, in its order
    handed: Handed | None = None

    fix_runs: tuple[float, ...] = ()  # when each began
    setbacks: int = 0  # unfinished runs in a row
    not_before: float = 0
    ended_at: float | None = None

    @property
    def live(self) -> bool:
        return self.state not in (IssueState.MERGED, IssueState.DROPPED, IssueState.UNDONE)

    @property
    def is_begun(self) -> bool:
        return self.run is not None or self.pr is not None

    @property
    def parent(self) -> int | None:
        return self.parentage.parent if self.parentage else None

    @property
    def request(self) -> str:
        """What a person asked for. A part's own text is an agent's, and can allow nothing."""
        return self.parentage.request if self.parentage else f"{self.title}\n{self.body}"

    def says_otherwise(self, title: str, body: str) -> bool:
        """Spaces, and the ticks in a task list, change no meaning."""
        ours, theirs = (_TICK.sub("", text).split() for text in (f"{self.title} {self.body}", f"{title} {body}"))
        return ours != theirs

    def having_read(self, comments: Sequence[_HasAnId]) -> "IssueRecord":
        newest = max([self.last_comment or 0, *(comment.id for comment in comments)])
        return replace(self, last_comment=newest, comment_count=len(comments))


class Start(Struct, frozen=True):
    """The state of the files when a run begins."""

    head: str  # the commit checked out
    tree: str  # its files
    parents: tuple[str, ...]  # of the commit that the edit becomes
    base: str  # main's tip
    conflicts: tuple[str, ...] = ()
    replaces: str | None = None  # the pull request's head, when that holds commits which main has dropped


class Handoff(Struct, frozen=True):
    """What one run leaves for the next."""

    level: Level = "none"
    commit: str | None = None  # where the agent claims that level
    summary: str = ""
    blockers: str = ""
    next_step: str = ""
    pids: tuple[int, ...] = ()  # background processes that the agent started
    worktree: str = ""
    branch: str | None = None
    by_agent: bool = True
    written_at: float = 0


class AgentQuestion(Struct, frozen=True):
    question: str
    context: str = ""
    options: tuple[str, ...] = ()


class RunWatch(Struct, frozen=True):
    """The last checkpoint of a run that is going."""

    at: float = 0
    tree: str = ""
    output_bytes: int = 0
    looping_seconds: float = 0  # for how long it has talked without changing a file
    notified: bool = False
    files_seen_at: float = 0


class Run(Struct, frozen=True):
    id: int
    issue: int
    task: Task
    agent: str
    start: Start
    started_at: float
    resumes: str | None = None  # the agent's own session
    budget_usd: float | None = None  # reserved for it, and where it is stopped. None if its agent costs nothing
    is_paid: bool = False  # so it has a cost even if it reports none
    host: str | None = None  # in a fleet of several machines
    watch: RunWatch = RunWatch()
    stopped_for: str | None = None  # why the fleet ended it
    was_interrupted: bool = False  # that was for the owner, who still wants the work

    ended_at: float | None = None
    outcome: str | None = None
    detail: str = ""
    hint: str = ""  # what the sandbox withheld that it complained of
    message: str = ""  # the agent's last words
    session: str | None = None
    usd: float | None = None  # of this run alone
    session_usd: float = 0  # of the session so far
    estimated: bool = False
    handoff: Handoff | None = None
    question: AgentQuestion | None = None
    tree: str | None = None  # the files as it left them
    spoiled: bool = False  # the next run must not build on them
    objections: tuple[str, ...] = ()  # why they may not be pushed
    plan: tuple[Part, ...] = ()  # its issue's, as it left that
    plan_flaw: str = ""
    commit: str | None = None  # recorded before the push, so that a restart pushes the same one

    @property
    def exited_with_error(self) -> bool:
        return self.detail.startswith("exit ") and self.detail != "exit 0"
