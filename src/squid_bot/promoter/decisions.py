"""The closed set of things that can happen next to an issue. Each has its reason."""

from msgspec import Struct

from squid_bot.store.questions import Question
from squid_bot.store.requests import Request
from squid_bot.store.work import AgentQuestion, Task


class Stay(Struct, frozen=True):
    reason: str
    until: float | None = None


class StartRun(Struct, frozen=True):
    reason: str = "its run was recorded but never began"


class WatchRun(Struct, frozen=True):
    reason: str


class StopRun(Struct, frozen=True):
    reason: str
    is_an_interruption: bool = False  # by the owner, who still wants the work


class Steer(Struct, frozen=True):
    """Keep these words for the next run."""

    note: str
    reason: str = "something was said on its pull request"


class HandOver(Struct, frozen=True):
    request: Request
    reason: str = "the owner takes the work, or gives it back"


class Split(Struct, frozen=True):
    reason: str = "it has left a plan"


class MakeParts(Struct, frozen=True):
    reason: str = "its parts have yet to be queued"


class AwaitParts(Struct, frozen=True):
    reason: str


class Revert(Struct, frozen=True):
    reason: str = "the owner wants a merge taken back"


class Collect(Struct, frozen=True):
    reason: str = "its run has ended"


class Publish(Struct, frozen=True):
    reason: str = "it changed something"


class Reviewed(Struct, frozen=True):
    reason: str


class Queue(Struct, frozen=True):
    reason: str
    task: Task
    setback: bool = False  # it counts toward asking the owner
    delay: float = 0
    note: str = ""  # a person's request, which every later run and review must know of too
    told: tuple[str, ...] = ()  # the rules of evidence that this run is to satisfy


class Measure(Struct, frozen=True):
    reason: str = "its evidence is being gathered"


class Approve(Struct, frozen=True):
    reason: str
    by: str | None = None  # None where an earlier approval carries over


class AwaitChecks(Struct, frozen=True):
    """Leave the pull request to integrase again."""

    reason: str


class TakeInMain(Struct, frozen=True):
    """Put the pull request's changes on top of today's main. No agent is needed."""

    reason: str


class Ask(Struct, frozen=True):
    reason: str
    task: Task  # what another run would do
    may_approve: bool = False  # the owner may also let the pull request through as it is
    may_waive: bool = False  # the owner may overrule the objections of its evidence
    may_close: bool = False  # the agent found nothing to do
    lost_its_pull_request: bool = False
    agents_own: AgentQuestion | None = None


class ApplyAnswer(Struct, frozen=True):
    question: Question
    reason: str = "the owner has answered"


class Finish(Struct, frozen=True):
    reason: str
    undone: bool = False  # its merge has been taken back since, so the issue stays open


class Drop(Struct, frozen=True):
    reason: str
    unqueue: bool = False  # or it would launch again
    close: bool = False  # the issue itself
    handed_over: bool = False  # to a person, for whom its pull request stays open


_AboutARun = StartRun | WatchRun | StopRun | Collect | Queue | Steer
_AboutAPullRequest = Measure | Approve | AwaitChecks | TakeInMain | Revert
Decision = (
    _AboutARun | _AboutAPullRequest | Stay | Ask | ApplyAnswer | HandOver | MakeParts | AwaitParts | Finish | Drop
)
