"""What to do next with one issue. Pure."""

from dataclasses import dataclass

from squid_bot.clock import DAY
from squid_bot.config.schema import Promoter
from squid_bot.editors.runner import RunState
from squid_bot.forge.model import Issue, PullRequest
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import Question
from squid_bot.store.work import Item, Task


@dataclass(frozen=True)
class Seen:
    """All that is known about one item, as of this tick."""

    item: Item
    now: float
    issue: Issue | None = None  # None once it is closed or no longer queued
    pr: PullRequest | None = None
    verdict: PullRecord | None = None  # integrase's, if it is about the current head
    run_state: RunState | None = None
    question: Question | None = None


@dataclass(frozen=True)
class Stay:
    reason: str


@dataclass(frozen=True)
class StartRun:
    reason: str = "its run was recorded but never began"


@dataclass(frozen=True)
class StopRun:
    reason: str


@dataclass(frozen=True)
class Collect:
    reason: str = "its run has ended"


@dataclass(frozen=True)
class Queue:
    reason: str
    task: Task


@dataclass(frozen=True)
class Approve:
    reason: str


@dataclass(frozen=True)
class Watch:
    """Leave the pull request to integrase again."""

    reason: str


@dataclass(frozen=True)
class Ask:
    reason: str
    task: Task  # what "try again" would run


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


Step = Stay | StartRun | StopRun | Collect | Queue | Approve | Watch | Ask | ApplyAnswer | Finish | Drop


def next_step(seen: Seen, settings: Promoter) -> Step:
    if ending := _ending(seen):
        return StopRun(ending.reason) if seen.run_state == "running" else ending
    match seen.item.state:
        case "running":
            return _while_running(seen)
        case "asking" if seen.question and seen.question.answer:
            return ApplyAnswer(seen.question)
        case "in_pr" if seen.pr:
            return _with_pull_request(seen, seen.pr, settings)
        case "queued" | "asking" if seen.pr and seen.pr.head != seen.item.seen_head:
            return _with_pull_request(seen, seen.pr, settings)  # someone's push made the task out of date
        case "queued" | "asking" if _fix_is_needless(seen):
            return Watch("needs no fix after all")
    return Stay(seen.item.reason)


def _fix_is_needless(seen: Seen) -> bool:
    """Someone reran the check and it passed, or main moved and the conflict went."""
    untouched = seen.item.task.digest and not seen.item.task.continues and not seen.item.interrupted
    return bool(untouched and seen.verdict and seen.verdict.state in ("checking", "released", "merging"))


def _ending(seen: Seen) -> Finish | Drop | None:
    if seen.pr and seen.pr.state == "merged":
        return Finish(f"merged as PR #{seen.pr.number}")
    if seen.pr and seen.pr.state == "closed":
        return Drop(f"PR #{seen.pr.number} was closed")
    if seen.issue is None:
        return Drop("it was closed, or lost its label")
    if seen.issue.assignees:
        return Drop(f"it was assigned to {seen.issue.assignees[0]}")
    return None


def _while_running(seen: Seen) -> Step:
    match seen.run_state:
        case "unstarted":
            return StartRun()
        case "ended":
            return Collect()
    return Stay(seen.item.reason)


def _with_pull_request(seen: Seen, pr: PullRequest, settings: Promoter) -> Step:
    item, verdict = seen.item, seen.verdict
    if verdict and verdict.state == "needs-fix":
        task = Task("resolve" if pr.mergeable is False else "fix", verdict.digest, verdict.report)
        recent = [started for started in item.fix_runs if started > seen.now - DAY]
        if len(recent) >= settings.max_fix_runs:
            return Ask(f"{verdict.reason}, and its {settings.max_fix_runs} fix runs for the day are spent", task)
        return Queue(f"PR #{pr.number} {_as_clause(verdict.reason)}", task)
    if item.approved_head != pr.head or item.state != "in_pr":
        return Approve("green checks are enough")
    return Stay(f"PR #{pr.number} is open")


def _as_clause(reason: str) -> str:
    return reason if reason.startswith("conflicts") else f"needs a fix: {reason}"
