"""What queries return. These are the shapes of `--json`, so a field may be added and never renamed."""

from msgspec import Struct

from squid_bot.clock import local_time
from squid_bot.forge.remarks import without_markers
from squid_bot.store.launching import AgentStanding, Control, Gate, Host
from squid_bot.store.ledger import Event
from squid_bot.store.merges import Proposal
from squid_bot.store.questions import GRAVE, OWN_WORDS, Question
from squid_bot.store.receipts import Receipt, WorkKind
from squid_bot.store.scorecard import Scorecard
from squid_bot.store.states import Cause, IssueState, PullState
from squid_bot.store.work import AgentQuestion, Handoff, Level, Run

# Stored records that serve as views as they are.
__all__ = ["AgentQuestion", "Cause", "Event", "Handoff", "Host", "IssueState", "Level", "PullState", "Question", "Run"]
__all__ += ["Proposal", "Receipt", "Scorecard", "WorkKind", "without_markers"]


def state_in_words(state: str, pr: int | None) -> str:
    """An issue that is queued for a fix or a review is not back at the start."""
    return f"in PR #{pr}" if pr and state in (IssueState.QUEUED, IssueState.IN_PR) else state


class Entry(Struct, frozen=True):
    number: int
    title: str
    state: str
    reason: str
    pr: int | None = None  # of an issue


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
        return f"launches wait: {self.reason}" + (f", until {local_time(self.until)}" if self.until else "")


class OpenQuestion(Struct, frozen=True):
    id: int
    question: str
    choices: list[str]
    effects: dict[str, str]
    context: str
    number: int | None
    labels: dict[str, str] = {}  # for buttons, by choice
    grave: tuple[str, ...] = ()  # the choices that deserve a second thought
    own_words: str | None = None  # the choice that passes a note on as the answer, where there is one

    @classmethod
    def of(cls, question: Question) -> "OpenQuestion":
        effects = {choice.key: choice.effect for choice in question.choices}
        return cls(
            id=question.id,
            question=question.question,
            choices=list(effects),
            effects=effects,
            context=question.context,
            number=question.number,
            labels={choice.key: choice.label for choice in question.choices},
            grave=tuple(key for key in effects if key in GRAVE),
            own_words=OWN_WORDS.key if question.choice_for_own_words == OWN_WORDS else None,
        )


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


class FleetUsage(Struct, frozen=True):
    """Of all of the box's repositories together."""

    workers: int
    max_workers: int | None
    spent_today: float
    max_day_usd: float | None

    def __str__(self) -> str:
        workers = f"{self.workers} of {self.max_workers}" if self.max_workers is not None else str(self.workers)
        cap = f" of ${self.max_day_usd:g}" if self.max_day_usd else ""
        return f"{workers} running, ${self.spent_today:.2f}{cap} spent today"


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
    fleet: FleetUsage | None  # None where it is alone on the box, with no caps of the fleet's
    complaint: str | None  # why its daemon keeps an old config, or cannot serve it


class Overview(Struct, frozen=True):
    """The fleet as last stored, for what must answer at once."""

    is_launching: bool
    control: Control
    is_failing: bool  # so many runs in a row have failed that nothing launches
    gate: Gate
    max_workers: int
    issues: list[Entry]
    prs: list[Entry]
    main: str  # its health
    base_branch: str
    agents: list[AgentStanding]
    silent_since: float | None


class Bill(Struct, frozen=True):
    """What some runs have cost."""

    runs: int = 0
    usd: float = 0  # of those whose cost is known
    runs_of_unknown_cost: int = 0
    is_estimated: bool = False

    def __str__(self) -> str:
        if self.runs and self.runs_of_unknown_cost == self.runs:
            return "an unknown amount"
        prefix = "at least " if self.runs_of_unknown_cost else "about " if self.is_estimated else ""
        return f"{prefix}${self.usd:.2f}"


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
    bill: Bill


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
    parent: int | None
    parts: list[int]


class LabelChoices(Struct, frozen=True):
    """The labels that mean something on a new issue."""

    tiers: tuple[str, ...]  # the most urgent first
    kinds: dict[str, str]
    agents: dict[str, str]
    plan: str


class CheckView(Struct, frozen=True):
    name: str
    state: str
    url: str | None


class CommentView(Struct, frozen=True):
    author: str
    body: str
    by_the_bot: bool = False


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


class MergedPullView(Struct, frozen=True):
    number: int
    title: str
    branch: str
    head: str
    merged_at: float
    undone: bool
    state: str = "merged"


class MergeView(Struct, frozen=True):
    issue: int | None
    pr: int
    title: str
    commit: str
    at: float
    verdict: str
    evidence: str  # the receipt's first line
    usd: float | None
    files: int | None  # None if the commit is no longer to be had
    added: int | None
    removed: int | None
    look: str  # why it deserves one, if it does


class EndedView(Struct, frozen=True):
    """An issue that was dropped, or a merge that was undone."""

    issue: int | None
    pr: int | None
    title: str
    reason: str


class Recap(Struct, frozen=True):
    since: float
    headline: str
    merged: list[MergeView]  # those that deserve a look first
    questions: list[OpenQuestion]
    proposals: list[Proposal]
    dropped: list[EndedView]
    undone: list[EndedView]
    usd: float
    bill: Bill


class Workplace(Struct, frozen=True):
    """Where the owner has an issue's work."""

    issue: int
    branch: str
    folder: str
    has_uncommitted_work: bool = False


class UndoPlan(Struct, frozen=True):
    merges: list[str]  # each in a line
    built_on: list[str]  # later changes that may need them
    conflicts: list[str]
    reopens: int | None
    issue: int | None = None  # that carries it out, once it has been asked for
    was_done: str = ""  # how, if there is nothing left to do


class PreviewEntry(Struct, frozen=True):
    number: int
    title: str
    waits_for: str  # empty if nothing
    takes_turns: str


class Lookalike(Struct, frozen=True):
    number: int
    other: int
    other_title: str
    other_has_merged: bool


class Forecast(Struct, frozen=True):
    """Of the queue's cost, from this repository's own issues."""

    from_issues: int
    usd: float
    low_usd: float
    high_usd: float


class Preview(Struct, frozen=True):
    order: list[PreviewEntry]
    lookalikes: list[Lookalike]
    forecast: Forecast | None  # None with no history
    max_day_usd: float
    spent_today: float
