"""What queries return. These are the shapes of `--json`, so a field may be added and never renamed."""

from msgspec import Struct

from squid_bot.clock import local_time
from squid_bot.store.launching import AgentStanding, Control, Gate, Host
from squid_bot.store.ledger import Event
from squid_bot.store.questions import Question
from squid_bot.store.receipts import Receipt, WorkKind
from squid_bot.store.scorecard import Scorecard
from squid_bot.store.states import Cause, IssueState, PullState
from squid_bot.store.work import AgentQuestion, Handoff, Level, Run

# Stored records that serve as views as they are.
__all__ = ["AgentQuestion", "Cause", "Event", "Handoff", "Host", "IssueState", "Level", "PullState", "Question", "Run"]
__all__ += ["Receipt", "Scorecard", "WorkKind"]


class Entry(Struct, frozen=True):
    number: int
    title: str
    state: str
    reason: str


class Worker(Struct, frozen=True):
    number: int
    title: str
    agent: str
    task: str
    run: int
    started_at: float
    activity: str  # its latest line
    host: str | None = None


class Paused(Struct, frozen=True):
    reason: str
    until: float | None

    def __str__(self) -> str:
        return f"paused: {self.reason}" + (f", until {local_time(self.until)}" if self.until else "")


class OpenQuestion(Struct, frozen=True):
    id: int
    question: str
    choices: list[str]
    effects: dict[str, str]
    context: str
    number: int | None

    @classmethod
    def of(cls, question: Question) -> "OpenQuestion":
        effects = {choice.key: choice.effect for choice in question.choices}
        return cls(question.id, question.question, list(effects), effects, question.context, question.number)


class Trouble(Struct, frozen=True):
    """A subject that is backing off, or whose turn is slow."""

    subject: str
    number: int | None
    reason: str
    since: float
    faults: int
    retry_at: float | None

    def __str__(self) -> str:
        if self.retry_at is None:
            return f"{self.subject} has been busy since {local_time(self.since, '%H:%M:%S')}"
        return f"{self.subject} is backing off until {local_time(self.retry_at, '%H:%M:%S')}: {self.reason}"


class Status(Struct, frozen=True):
    repository: str
    running: list[str]  # the loops that are up
    box: dict[str, object]
    paused: Paused | None
    workers: list[Worker]
    queue: list[Entry]
    prs: list[Entry]
    questions: list[OpenQuestion]
    hosts: tuple[Host, ...]  # empty on one machine
    setbacks: list[Trouble]
    silent_since: float | None  # the daemon is there, and has not been heard from since then
    sandbox: str  # what is in force, and what it does not contain


class Overview(Struct, frozen=True):
    """The fleet as last stored, for what must answer at once."""

    is_launching: bool
    control: Control
    is_failing: bool  # so many runs in a row have failed that nothing launches
    gate: Gate
    max_workers: int
    issues: list[Entry]
    prs: list[Entry]
    main: str
    agents: list[AgentStanding]
    silent_since: float | None


class Explanation(Struct, frozen=True):
    number: int
    title: str
    state: str
    reason: str
    next: str
    issue: Entry | None
    pr: Entry | None
    digest: str
    questions: list[OpenQuestion]
    events: list[Event]


class IssueView(Struct, frozen=True):
    number: int
    title: str
    body: str
    state: str
    author: str
    url: str | None
    labels: list[str]
    progress: str
    pr: int | None


class CheckView(Struct, frozen=True):
    name: str
    state: str
    url: str | None


class CommentView(Struct, frozen=True):
    author: str
    body: str


class PullView(Struct, frozen=True):
    number: int
    title: str
    body: str
    state: str
    draft: bool
    base: str
    branch: str
    head: str
    mergeable: bool | None
    merge_commit: str | None
    url: str | None
    labels: list[str]
    checks: list[CheckView]
