"""What becomes of an ended run. Pure."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.agents.outcome import SERVICE_TROUBLE
from squid_bot.clock import MINUTE
from squid_bot.config.schema import PromoterSettings
from squid_bot.promoter.decisions import Ask, AwaitChecks, Publish, Queue, Reviewed, Split
from squid_bot.promoter.policy import within_fix_budget
from squid_bot.store.work import IssueRecord, Run, Task
from squid_bot.text import listing, one_line

MAX_SETBACKS = 3
BACKOFF_SECONDS = 2 * MINUTE
_NEARLY_ALL = 0.99
_VERDICT = re.compile(
    r"^[*_#` ]{0,6}VERDICT[*_: ]{1,6}(approve|revise|ask)[*_`. \r]{0,6}$", re.IGNORECASE | re.MULTILINE
)
_DOUBT = re.compile(r"^[*_#` ]{0,6}DOUBT[*_: ]{1,6}(?!none\b|n/a\b)([^*_:\s].*)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Edit:
    tree: str
    unresolved: tuple[str, ...]  # files that hold conflict markers, or whose conflict was not touched
    differs_from_base: bool


def judge(
    item: IssueRecord, run: Run, edit: Edit, settings: PromoterSettings, now: float, spent_on_it: float = 0
) -> Publish | Reviewed | Split | Queue | Ask | AwaitChecks:
    """A run that reached its end is judged by its diff. One that was cut off is unfinished, whatever its diff."""
    builds_on_it = run.task.kind != "review" and not run.spoiled
    carry_on = replace(run.task, continues=run.id, tree=edit.tree) if builds_on_it else run.task
    if run.outcome == "interrupted" or (item.steering and run.outcome == "done"):
        return Queue(run.stopped_for or "you steered it", carry_on)
    if run.question and run.task.kind != "review":
        return Ask(f"{run.agent} has a question", carry_on, agents_own=run.question)
    if _was_cut_by_the_day(run) and spent_on_it < _NEARLY_ALL * settings.max_run_usd:
        return Queue(f"{run.agent} has spent the ${run.budget_usd:.2f} that the day's budget had for it", carry_on)
    if run.outcome != "done":
        return _unfinished(item, run, carry_on, run.detail + _hint(run))
    if run.plan_flaw:
        return _with_a_broken_plan(item, replace(carry_on, plan_flaw=run.plan_flaw, retried=False))
    if run.plan and item.pr is None and not edit.differs_from_base:
        return Split()
    if run.objections:
        return _objected(run, replace(carry_on, objections=run.objections, plan_flaw=""))
    return _review(item, run, settings, now) if run.task.kind == "review" else _edit(item, run, edit)


def is_failure(run: Run, by_model: bool) -> bool:
    """Whether it counts toward switching the fleet off. A model that changes nothing may have lost its tools."""
    idle = by_model and run.task.kind == "edit" and run.tree == run.start.tree and not (run.question or run.plan)
    return (run.outcome != "done" and not _was_cut_by_the_day(run)) or idle


def _was_cut_by_the_day(run: Run) -> bool:
    """Or by `max_run_usd`, if that was its budget. A cap on turns ends a run with money left."""
    return (
        run.outcome == "over_budget" and run.budget_usd is not None and (run.usd or 0) >= _NEARLY_ALL * run.budget_usd
    )


def _hint(run: Run) -> str:
    return f"; {run.hint}" if run.hint else ""


def _unfinished(item: IssueRecord, run: Run, task: Task, detail: str) -> Queue | Ask:
    reason = f"{run.agent} did not finish: {detail}"
    if run.outcome in SERVICE_TROUBLE:  # the agent is paused instead, and the issue is charged nothing
        return Queue(reason, task)
    most_setbacks = 2 if run.spoiled else MAX_SETBACKS  # a fresh start that ends the same way will do so again
    if run.outcome in ("timed_out", "over_budget", "refused") or item.setbacks + 1 >= most_setbacks:
        return Ask(reason, task, may_approve=task.kind == "review")
    return Queue(reason, task, setback=True, delay=item.setbacks * BACKOFF_SECONDS)


def _with_a_broken_plan(item: IssueRecord, task: Task) -> Queue | Ask:
    reason = f"its plan cannot be used: {task.plan_flaw}"
    return Ask(reason, task) if item.setbacks + 1 >= MAX_SETBACKS else Queue(reason, task, setback=True)


def _objected(run: Run, task: Task) -> Queue | Ask:
    """The agent gets one run to mend it."""
    reason = f"its edit may not be pushed: {listing(run.objections, 3)}"
    return Ask(reason, task) if run.task.objections else Queue(reason, task)


def _edit(item: IssueRecord, run: Run, edit: Edit) -> Publish | Queue | Ask | AwaitChecks:
    again = run.task.afresh()
    is_a_first_revert = item.role == "undo" and item.pr is None  # afresh, it would have the same conflicts
    if edit.unresolved and run.start.conflicts and not (item.has_foreign_commits or is_a_first_revert):
        afresh = Task("redo", feedback=run.task.feedback)
        return Queue(f"conflicts remain in {listing(edit.unresolved)}, so the edit is made afresh", afresh)
    if edit.unresolved:
        return Ask(f"{run.agent} left conflicts in {listing(edit.unresolved)}", again)
    if not edit.differs_from_base:
        return Ask(f"{run.agent} changed nothing{_complaint(run)}{_hint(run)}", again, may_close=item.pr is None)
    if edit.tree == run.start.tree and run.task.evidence and not run.task.digest:
        return AwaitChecks(f"is unchanged, as {run.agent} changed nothing")
    worth_checking_again = run.task.kind == "resolve" or (run.task.retried and not run.task.feedback)
    is_unpushed = item.pr is None or run.task.given is not None
    if edit.tree == run.start.tree and not (worth_checking_again or is_unpushed):
        return Ask(
            f"{run.agent} changed nothing when asked to fix PR #{item.pr}{_complaint(run)}{_hint(run)}",
            again,
            bool(run.task.feedback),
        )
    return Publish()


def _complaint(run: Run) -> str:
    """A command that crashed looks like one that found nothing to do, but for this."""
    last_line = one_line(run.message.rpartition("\n")[2], 160)
    return f" ({run.detail}{last_line and f': {last_line}'})" if run.exited_with_error else ""


def _review(item: IssueRecord, run: Run, settings: PromoterSettings, now: float) -> Reviewed | Queue | Ask:
    verdicts = {verdict.lower() for verdict in _VERDICT.findall(run.message)}
    if len(verdicts) != 1:  # two different ones are no verdict either
        return _unfinished(item, run, run.task, "its review has no clear verdict")
    reasons = _VERDICT.sub("", run.message).strip()
    if "approve" in verdicts:
        return Reviewed(f"{run.agent} approves PR #{item.pr}" + (f": {one_line(reasons, 120)}" if reasons else ""))
    fix = Task("fix", feedback=reasons or "The reviewer gave no reasons.")
    if "ask" in verdicts:
        return Ask("its reviewer leaves the decision to you", fix, may_approve=True)
    return within_fix_budget(item, fix, f"its reviewer sent PR #{item.pr} back", settings, now)


def doubt_in(review: str) -> str:
    """What a reviewer wants the owner to look at, though the change may have merged."""
    if doubts := _DOUBT.findall(review):
        return one_line(" ".join(doubts), 300)
    is_approved = [verdict.lower() for verdict in _VERDICT.findall(review)] == ["approve"]
    return "" if is_approved else one_line(_VERDICT.sub("", review), 300)
