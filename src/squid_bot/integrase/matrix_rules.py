"""Rules for `shepherd:matrix`: one run of the matrix workflow on this head, and no merge before it succeeds."""

from squid_bot.clock import DAY, MINUTE
from squid_bot.forge import labels
from squid_bot.forge.model import DISPATCH_EVENT, PullRequest, WorkflowRun
from squid_bot.integrase.check_rules import REQUEST_SECONDS
from squid_bot.integrase.decisions import Dispatch, Wait
from squid_bot.integrase.facts import Facts
from squid_bot.store.states import PullState


def is_asked_for(pr: PullRequest) -> bool:
    label = pr.labels.get(labels.MATRIX)
    return label is not None and label.by_writer is not False


def not_started(pr: PullRequest, facts: Facts) -> Dispatch | None:
    record, workflow = facts.record(pr), facts.settings.matrix_workflow
    if not (is_asked_for(pr) and workflow) or _hindrance(pr, facts) or _run(pr) or pr.mergeable is False:
        return None
    # A request that got no answer may have started a run that does not show yet.
    asked_at = record.dispatch_requested_at
    if record.dispatched or (asked_at is not None and facts.now < asked_at + REQUEST_SECONDS):
        return None
    return Dispatch(f"{labels.MATRIX} asks for {workflow}", workflow)


def unproven(pr: PullRequest, facts: Facts) -> Wait | None:
    """By now its run is neither failing nor running."""
    if not is_asked_for(pr):
        return None
    if hindrance := _hindrance(pr, facts):
        return hindrance
    run, workflow = _run(pr), facts.settings.matrix_workflow
    if run is None:
        until = (facts.record(pr).dispatch_requested_at or 0) + REQUEST_SECONDS
        reason = f"waiting for {workflow} to start on this head"
        return Wait(PullState.MATRIX, reason, 30 * MINUTE, moves_alone=True, until=until if until > facts.now else None)
    if run.conclusion != "success":
        return Wait(PullState.MATRIX, f"{workflow} ended as {run.conclusion}, which is no success", patience=0)
    return None


def _hindrance(pr: PullRequest, facts: Facts) -> Wait | None:
    if not facts.settings.matrix_workflow:
        return Wait(PullState.MATRIX, f"{labels.MATRIX} needs matrix_workflow in the config", 0, common_cause="matrix")
    if pr.fork:
        return Wait(
            PullState.MATRIX, f"a workflow cannot be started on a fork's branch; remove {labels.MATRIX}", patience=0
        )
    if pr.labels[labels.MATRIX].by_writer is None:
        return Wait(
            PullState.MATRIX, f"cannot tell who set {labels.MATRIX}; someone with write access should set it again", DAY
        )
    return None


def _run(pr: PullRequest) -> WorkflowRun | None:
    return next((run for run in pr.checks.runs if run.event == DISPATCH_EVENT and run.head == pr.head), None)
