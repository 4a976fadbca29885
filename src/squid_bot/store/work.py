"""What the promoter knows: each issue that it took on, and each run of an editor."""

from typing import Literal

from msgspec import Struct

ItemState = Literal["queued", "running", "in_pr", "asking", "merged", "dropped"]
# edit: from main. fix: on the PR, after a failed check. resolve: on the PR, with main's conflicts marked.
# redo: from main again, when the conflicts could not be resolved.
TaskKind = Literal["edit", "fix", "resolve", "redo"]


class Task(Struct, frozen=True):
    """What an issue's next run is to do."""

    kind: TaskKind = "edit"
    digest: str | None = None  # JSON, as `ci-digest --json` prints it
    report: str = ""  # the same for reading
    continues: int | None = None  # an unfinished run, whose worktree this one takes over
    tree: str | None = None  # the files as that run left them, should the worktree be gone


class Item(Struct, frozen=True):
    issue: int
    title: str
    body: str
    tier: int  # 0 is the most urgent
    queued_at: float
    state: ItemState = "queued"
    reason: str = ""  # empty while it only waits for its turn
    task: Task = Task()
    notes: tuple[str, ...] = ()  # the owner's words, for every later brief
    branch: str | None = None
    pr: int | None = None
    seen_head: str | None = None  # the head that the state and the task are about
    approved_head: str | None = None
    has_foreign_commits: bool = False
    run: int | None = None  # the latest
    fix_runs: tuple[float, ...] = ()  # when each began
    setbacks: int = 0  # crashes and faults in a row
    interrupted: ItemState | None = None  # the state to go on from, when the question is about a fault
    not_before: float = 0
    ended_at: float | None = None

    @property
    def live(self) -> bool:
        return self.state not in ("merged", "dropped")


class Start(Struct, frozen=True):
    """The state of the files when a run begins."""

    head: str  # the commit checked out
    tree: str  # the files; differs from the head's when they hold conflicts
    parents: tuple[str, ...]  # of the commit that the edit becomes
    base: str  # main's tip
    conflicts: tuple[str, ...] = ()


class Run(Struct, frozen=True):
    id: int
    issue: int
    task: Task
    agent: str
    start: Start
    started_at: float
    ended_at: float | None = None
    outcome: str | None = None
    detail: str = ""
    tree: str | None = None  # the files as it left them
    commit: str | None = None  # recorded before the push, so that a restart pushes the same one


class Gate(Struct, frozen=True):
    """Why nothing launches, as of the promoter's last tick."""

    cause: str | None = None  # None while launches are allowed
    reason: str = ""
    until: float | None = None
    paused: bool = False  # as opposed to simply full
