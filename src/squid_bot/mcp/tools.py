"""The tools. Each is a struct of its arguments, whose docstring is what the model is told about it."""

from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

from squid_bot.api import limits, views
from squid_bot.api.operator import Operator
from squid_bot.api.reach import Reach
from squid_bot.api.runs import heading
from squid_bot.clock import seconds_in
from squid_bot.errors import NotFound, UsageError
from squid_bot.mcp.pages import Answer
from squid_bot.redaction import without_private_keys
from squid_bot.text import listing, one_line, printable
from squid_bot.triage.model import Failure

Number = Annotated[int, Meta(ge=1, le=999_999_999, description="Of an issue, or of its pull request.")]
Label = Annotated[str, Meta(min_length=1, max_length=limits.LABEL)]
MOST_LABELS = 20
_LABELS = (
    "Optional: a tier, for urgency; a kind, such as bug or enhancement; squid:plan, to plan before editing; "
    "squid:agent:NAME. With no tier it joins the lowest."
)


class Tool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: ClassVar[str]
    caption: ClassVar[str]
    gives: ClassVar[type[Struct]]
    effect: ClassVar[Literal["reads", "adds", "interrupts"]] = "reads"
    may_reach_the_forge: ClassVar[bool] = True

    repo: Annotated[str | None, Meta(description="A name from `status`. Default: the one here, or the only one.")] = (
        None
    )

    def answer(self, reach: Reach) -> Answer:
        raise NotImplementedError

    def _operator(self, reach: Reach) -> Operator:
        return reach.assistant_for(self.repo).operator


class Query(Tool, frozen=True, kw_only=True):
    page: Annotated[int, Meta(ge=1, le=999_999, description="From `more.next_page` of the last result.")] = 1

    def _answer(self, view: Struct, operator: Operator, words: str, *lists: str, from_the_end: bool = False) -> Answer:
        name = operator.name_in_the_fleet
        program = f"squid-bot --repo {name}" if self.repo else "squid-bot"
        return Answer(view, name, f"{program} {words} --json", lists, from_the_end)


class FleetStatus(views.Status, frozen=True):
    repositories: list[str]  # that `repo` may name


class Status(Query, frozen=True):
    """The fleet now: agents at work, the queue, pull requests, open questions, and what holds launches back.

    `running` is empty while the fleet is stopped. `repositories` has the names that `repo` takes.
    """

    name, caption, gives = "status", "The fleet now", FleetStatus

    def answer(self, reach: Reach) -> Answer:
        operator = self._operator(reach)
        status = FleetStatus(**msgspec.structs.asdict(operator.status.now()), repositories=reach.names())
        return self._answer(status, operator, "status", "questions", "workers", "setbacks", "prs", "queue")


class Why(Query, frozen=True):
    """Where one issue or pull request stands, why it is not moving, what happens next, and what it has cost."""

    name, caption, gives = "why", "Why an issue waits", views.Explanation
    number: Number

    def answer(self, reach: Reach) -> Answer:
        operator = self._operator(reach)
        return self._answer(operator.why(self.number), operator, f"why {self.number}", "questions", "events")


class Recap(Query, frozen=True):
    """What merged lately and on what evidence, what waits for the owner, what was dropped or undone, and the bill.

    Use it to report on the night. A merge with a `look` deserves one.
    """

    name, caption, gives = "recap", "What happened lately", views.Recap
    since: Annotated[str, Meta(description="How far back to look, such as 90m, 24h, 7d or 2w.")] = "24h"

    def __post_init__(self) -> None:
        seconds_in(self.since)  # a ValueError here is reported like any other bad argument

    def answer(self, reach: Reach) -> Answer:
        operator = self._operator(reach)
        recap = operator.recap(operator.clock.now() - seconds_in(self.since))
        command = f"recap --since {''.join(self.since.split())}"
        return self._answer(recap, operator, command, "questions", "merged", "undone", "dropped", "proposals")


class Receipt(Query, frozen=True):
    """The evidence for an edit: its verdict, each finding, and its tests before and after."""

    name, caption, gives = "receipt", "The evidence for an edit", views.Receipt
    number: Number

    def answer(self, reach: Reach) -> Answer:
        operator = self._operator(reach)
        return self._answer(operator.receipts.of(self.number), operator, f"receipt {self.number}", "findings")


class Log(Struct, frozen=True):
    run: int
    heading: str
    runs: list[int]  # all of the issue's, the newest first
    lines: list[str]


class Logs(Query, frozen=True):
    """What an agent said and did in one run on an issue. Page 1 is the log's end, and each further page is earlier."""

    name, caption, gives = "logs", "An agent's log", Log
    number: Number
    run: Annotated[int | None, Meta(description="One of `runs`. Default: the newest.")] = None

    def answer(self, reach: Reach) -> Answer:
        operator = self._operator(reach)
        runs = {run.id: run for run in reversed(operator.runs.of(self.number))}
        run = runs.get(max(runs) if self.run is None else self.run)
        if run is None:
            raise NotFound(f"#{self.number} has no run {self.run}; choose from {listing(map(str, runs), 30)}")
        text = without_private_keys("\n".join(operator.runs.transcript(run)))
        log = Log(run.id, heading(run), list(runs), text.splitlines())
        return self._answer(log, operator, f"logs {self.number}", "lines", from_the_end=True)


class Questions(Struct, frozen=True):
    questions: list[views.OpenQuestion]


class Inbox(Query, frozen=True):
    """The questions that wait for the owner. Pass them on: the owner answers on the page, the phone or a terminal."""

    name, caption, gives = "inbox", "Questions for the owner", Questions
    may_reach_the_forge = False

    def answer(self, reach: Reach) -> Answer:
        operator = self._operator(reach)
        return self._answer(Questions(operator.inbox.views()), operator, "inbox", "questions")


class FailedChecks(Struct, frozen=True):
    number: int
    head_sha: str | None
    caveat: str | None  # why there may be more to come
    failed: tuple[Failure, ...]


class CiDigest(Query, frozen=True):
    """Which checks failed on a pull request, why, and the command that repeats each failure.

    An empty `failed` is no pass while there is a `caveat`.
    """

    name, caption, gives = "ci_digest", "Why checks failed", FailedChecks
    number: Number

    def answer(self, reach: Reach) -> Answer:
        operator = self._operator(reach)
        pr = operator.pulls.number_for(self.number)
        try:
            digest, caveat = operator.pulls.digest(pr)
        except NotFound as absence:
            raise NotFound(f"{absence}; if that is an issue, `squid-bot why {pr}` says where it stands") from None
        return self._answer(
            FailedChecks(pr, digest.head_sha, caveat, digest.failed), operator, f"ci-digest {pr}", "failed"
        )


class Box(Struct, frozen=True):
    verdict: Literal["GREEN", "YELLOW", "RED"]
    reasons: list[str]
    slots: int
    free_slots: int
    cores: float
    load1: float | None
    mem_total_gb: float | None
    mem_avail_gb: float | None
    unknown: list[str]  # sensors that this box lacks
    disks: list[dict[str, str | float]]
    top: list[dict[str, object]]
    holders: list[dict[str, object]]
    waiting: list[dict[str, object]]


class BoxStatus(Query, frozen=True):
    """Whether this machine can take more work, with its load, memory and disks, and who holds its heavy slots."""

    name, caption, gives = "box_status", "The machine's load", Box
    may_reach_the_forge = False

    def answer(self, reach: Reach) -> Answer:
        box = msgspec.convert(reach.box(self.repo), Box)
        return Answer(box, self.repo, "box-status --json", ("holders", "waiting"))


class Promise(Struct, frozen=True):
    number: int
    next: str


class AddIssue(Tool, frozen=True):
    """Queue work that the owner has asked for. Each call opens a new issue, in the owner's name.

    An agent works on it, which costs money, and its edit may merge by itself once it is verified. The agent knows only
    the issue and the repository, so say what is wrong and how to tell that it is done. A line `Depends on #12` in the
    body makes it wait.
    """

    name, caption, gives = "add_issue", "Queue an issue", Promise
    effect = "adds"
    title: Annotated[str, Meta(max_length=limits.TITLE)]
    body: Annotated[str, Meta(max_length=limits.BODY, description="In Markdown.")] = ""
    labels: Annotated[tuple[Label, ...], Meta(max_length=MOST_LABELS, description=_LABELS)] = ()

    def answer(self, reach: Reach) -> Answer:
        title = _required("title", one_line(self.title))
        labels = [_required("label", one_line(label)) for label in self.labels]
        assistant = reach.assistant_for(self.repo)
        number, promise = assistant.add_issue(title, self.body.strip(), labels)
        return Answer(Promise(number, promise), assistant.operator.name_in_the_fleet)


class Steer(Tool, frozen=True):
    """Pass the owner's words to an issue's agent, whether the issue is queued, running or in a pull request.

    A running agent is stopped and goes on with the note. A pull request loses its approval and gets another run, which
    costs money. It is refused while the issue waits for the owner's answer.
    """

    name, caption, gives = "steer", "Steer an agent", Promise
    effect = "interrupts"
    number: Number
    text: Annotated[str, Meta(max_length=limits.NOTE)]

    def answer(self, reach: Reach) -> Answer:
        assistant = reach.assistant_for(self.repo)
        promise = assistant.steer(self.number, _required("text", printable(self.text).strip()))
        return Answer(Promise(self.number, promise), assistant.operator.name_in_the_fleet)


def _required(what: str, text: str) -> str:
    if not text:
        raise UsageError(f"the {what} is empty; write one")
    return text


TOOLS: dict[str, type[Tool]] = {
    tool.name: tool for tool in (Status, Why, Recap, Receipt, Logs, Inbox, CiDigest, BoxStatus, AddIssue, Steer)
}
