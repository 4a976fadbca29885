"""Whether a workflow run saw its pull request as a draft. GitHub does not record that, so it is inferred.

A run can be created after the pull request was marked ready and still have been started by an event from before,
such as a push a second earlier. In doubt the answer is yes, which costs at most one more run.
"""

from dataclasses import dataclass

from squid_bot.clock import MINUTE
from squid_bot.forge.github.checks import Reports, Suite
from squid_bot.forge.model import WorkflowRun

LAG_SECONDS = MINUTE  # how long after its event a run may be created


@dataclass(frozen=True)
class DraftHistory:
    draft: bool
    ready_at: float | None
    labelled_at: tuple[float, ...]  # labels can start runs too


def saw_draft(run: WorkflowRun, suite: Suite, reports: Reports, history: DraftHistory) -> bool:
    ready_at = history.ready_at
    if not run.event.startswith("pull_request"):
        return False
    if history.draft or ready_at is None:
        return history.draft
    if run.created_at < ready_at:
        return True
    earlier = [
        (other, its_suite)
        for other, its_suite in reports.workflow_suites()
        if (its_suite.file, other.event) == (suite.file, run.event) and other.id < run.id
    ]
    if not earlier:  # so this is the run of the push itself
        return min(it.created_at or run.created_at for it in reports.suites) <= ready_at + LAG_SECONDS
    # A run that failed or was cancelled skips jobs for that reason, so only a clean one is compared.
    clean = [its_suite for other, its_suite in earlier if other.conclusion in ("success", "skipped")]
    if run.created_at > ready_at + LAG_SECONDS or any(_skipped(older) > _skipped(suite) for older in clean):
        return False
    push_had_its_run = earlier[0][0].created_at < ready_at
    return not push_had_its_run or any(ready_at - LAG_SECONDS <= at <= ready_at for at in history.labelled_at)


def _skipped(suite: Suite) -> set[str]:
    return {check.name for check in suite.checks.values() if check.state == "skipped"}
