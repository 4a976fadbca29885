"""What becomes of a run's edit. Pure."""

from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.clock import MINUTE
from squid_bot.promoter.steps import Ask, Queue
from squid_bot.store.work import Item, Run, Task
from squid_bot.text import listing

MAX_SETBACKS = 3


@dataclass(frozen=True)
class Edit:
    tree: str
    unresolved: tuple[str, ...]  # files that hold conflict markers, or whose conflict was not touched
    differs_from_base: bool


@dataclass(frozen=True)
class Publish:
    reason: str = "it changed something"


@dataclass(frozen=True)
class Continue:
    reason: str
    task: Task
    delay: float


def judge(item: Item, run: Run, edit: Edit) -> Publish | Continue | Queue | Ask:
    """A run that reached its end is judged by its diff. One that was cut off is unfinished, whatever its diff."""
    again = replace(run.task, continues=None, tree=None)
    if run.outcome != "done":
        return _unfinished(item, run, edit)
    if edit.unresolved and run.start.conflicts and not item.has_foreign_commits:
        return Queue(f"conflicts remain in {listing(edit.unresolved)}, so the edit is made afresh", Task("redo"))
    if edit.unresolved:
        return Ask(f"{run.agent} left conflicts in {listing(edit.unresolved)}", again)
    if not edit.differs_from_base:
        return Ask(f"{run.agent} changed nothing", again)
    if edit.tree == run.start.tree and run.task.kind != "resolve":
        return Ask(f"{run.agent} changed nothing when asked to fix PR #{item.pr}", again)
    return Publish()


def _unfinished(item: Item, run: Run, edit: Edit) -> Continue | Ask:
    task = replace(run.task, continues=run.id, tree=edit.tree)
    if run.outcome == "timed_out" or item.setbacks + 1 >= MAX_SETBACKS:
        return Ask(f"{run.agent} did not finish: {run.detail}", task)
    return Continue(f"{run.agent} did not finish: {run.detail}", task, delay=item.setbacks * MINUTE)
