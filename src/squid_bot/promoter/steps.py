"""The closed set of things that can happen next to an issue. Each has its reason."""

from dataclasses import dataclass

from squid_bot.store.questions import Question
from squid_bot.store.work import AgentQuestion, Task


@dataclass(frozen=True)
class Stay:
    reason: str
    until: float | None = None


@dataclass(frozen=True)
class StartRun:
    reason: str = "its run was recorded but never began"


@dataclass(frozen=True)
class WatchRun:
    reason: str


@dataclass(frozen=True)
class StopRun:
    reason: str


@dataclass(frozen=True)
class Collect:
    reason: str = "its run has ended"


@dataclass(frozen=True)
class Publish:
    reason: str = "it changed something"


@dataclass(frozen=True)
class Reviewed:
    reason: str


@dataclass(frozen=True)
class Queue:
    reason: str
    task: Task
    setback: bool = False  # it counts toward asking the owner
    delay: float = 0
    note: str = ""  # a person's request, which every later run and review must know of too


@dataclass(frozen=True)
class Approve:
    reason: str


@dataclass(frozen=True)
class AwaitChecks:
    """Leave the pull request to integrase again."""

    reason: str


@dataclass(frozen=True)
class Ask:
    reason: str
    task: Task  # what another run would do
    may_approve: bool = False  # the owner may also let the pull request through as it is
    agents_own: AgentQuestion | None = None


@dataclass(frozen=True)
class ApplyAnswer:
    question: Question
    reason: str = "the owner has answered"


@dataclass(frozen=True)
class Finish:
    reason: str


@dataclass(frozen=True)
class Drop:
    reason: str
    unqueue: bool = False  # or it would launch again
    handed_over: bool = False  # to a person, for whom its pull request stays open


Step = (
    Stay | StartRun | WatchRun | StopRun | Collect | Queue | Approve | AwaitChecks | Ask | ApplyAnswer | Finish | Drop
)
