"""What the promoter knows: each issue that it took on, and each run of an agent."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.store.receipts import WorkKind
from squid_bot.store.states import IssueState

# edit: from main. fix: on the PR, after a failed check or a review. resolve: on the PR, with main's conflicts marked.
# redo: from main again, when the conflicts could not be resolved. review: judges the PR and changes nothing.
TaskKind = Literal["edit", "fix", "resolve", "redo", "review"]
Level = Literal["none", "lint", "targeted", "full"]
MOST_FILES = 500  # of one edit, that are remembered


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

    def afresh(self) -> "Task":
        """The same task, without the work of any earlier run."""
        return replace(self, continues=None, tree=None, objections=())


class IssueRecord(Struct, frozen=True):
    issue: int
    title: str
    body: str  # as approved
    tier: int  # 0 is the most urgent
    queued_at: float
    role: Literal["work", "repair", "lessons"] = "work"  # a repair is of a red main
    state: IssueState = IssueState.QUEUED
    reason: str = ""  # empty while it only waits for its turn
    task: Task = Task()
    notes: tuple[str, ...] = ()  # the owner's words, for every later brief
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

    fix_runs: tuple[float, ...] = ()  # when each began
    setbacks: int = 0  # unfinished runs in a row
    not_before: float = 0
    ended_at: float | None = None

    @property
    def live(self) -> bool:
        return self.state not in (IssueState.MERGED, IssueState.DROPPED)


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
    commit: str | None = None  # recorded before the push, so that a restart pushes the same one

    @property
    def exited_with_error(self) -> bool:
        return self.detail.startswith("exit ") and self.detail != "exit 0"
