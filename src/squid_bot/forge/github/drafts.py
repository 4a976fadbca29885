"""Which runs a pull request's time as a draft may have changed, and which runs its release has yet to start.

GitHub records neither what started a run nor whether it saw a draft, so both are inferred from the pull request's
timeline and the workflow's file. In doubt the draft is blamed, which costs at most one more run.
"""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.clock import MINUTE
from squid_bot.forge.github.replies import Json, instant
from squid_bot.forge.github.results import Reports, Suite
from squid_bot.forge.github.tracker import login_of
from squid_bot.forge.model import AwaitedRun, Conversion, WorkflowRun
from squid_bot.forge.workflows import LABELLED, PUSHED, READY, UNLABELLED, UNREADABLE, Workflow

LAG_SECONDS = MINUTE  # how long after its event a run may be created
_ACTIVITIES = {"LabeledEvent": LABELLED, "UnlabeledEvent": UNLABELLED}
Runs = Sequence[tuple[WorkflowRun, Suite]]  # of one workflow, oldest first


@dataclass(frozen=True)
class Timeline:
    draft: bool
    events: Sequence[Json]  # oldest first
    is_cut_off: bool

    @classmethod
    def of(cls, pull: Json) -> "Timeline":
        items = pull["timelineItems"]
        return cls(pull["isDraft"], items["nodes"], items["pageInfo"]["hasPreviousPage"])

    def times_of(self, kind: str) -> list[float]:
        return [instant(event["createdAt"]) for event in self.events if event["__typename"] == kind]

    @property
    def ready_at(self) -> float | None:
        """Where older events are cut off, it may have been marked ready as late as the first one shown."""
        at_the_latest = instant(self.events[0]["createdAt"]) if self.is_cut_off else None
        return max(self.times_of("ReadyForReviewEvent"), default=at_the_latest)

    def conversion(self, me: Callable[[], str]) -> Conversion | None:
        """None for a pull request that is ready, or has been a draft since it was opened."""
        conversions = [event for event in self.events if event["__typename"] == "ConvertToDraftEvent"]
        if self.draft and conversions:
            login = login_of(conversions[-1]["actor"])
            return Conversion(login or "someone", instant(conversions[-1]["createdAt"]), ours=login == me())
        return Conversion("someone", self.ready_at or 0) if self.draft and self.is_cut_off else None

    def labels_that_start(self, workflow: Workflow, since: float, until: float) -> list[float]:
        kinds = (kind for kind, activity in _ACTIVITIES.items() if workflow.may_start_on(activity))
        return [at for kind in kinds for at in self.times_of(kind) if since <= at <= until]


def mark_runs(reports: Reports, timeline: Timeline, workflows: Mapping[str, Workflow]) -> None:
    """Sets `on_draft` and `changed_by_draft` on each run that was started for the pull request."""
    for file, runs in _runs_for_the_pull_request(reports).items():
        workflow, doubted = workflows.get(file, UNREADABLE), list[Suite]()
        for position, (run, suite) in enumerate(runs):
            on_draft = _saw_draft(runs[: position + 1], workflow, timeline, reports.first_seen_at)
            if on_draft:
                is_doubted = workflow.varies_with_draft or (workflow.skips_on_drafts and bool(suite.skipped))
            else:
                is_doubted = bool(doubted) and not _makes_up_for(doubted[0], runs[: position + 1], workflow, timeline)
            suite.run = replace(run, on_draft=on_draft, changed_by_draft=is_doubted)
            if run.conclusion == "success" and not (is_doubted or workflow.varies_with_draft):
                _clear(doubted, by=suite)
            doubted = [*doubted, suite] if is_doubted else []


def _clear(doubted: Sequence[Suite], by: Suite) -> None:
    """Once all that a draft's run skipped has passed, what it did run is as good as any result."""
    for suite in doubted:
        if suite.run and suite.skipped.isdisjoint(by.skipped):
            suite.run = replace(suite.run, changed_by_draft=False)


def awaited_runs(
    reports: Reports, timeline: Timeline, workflows: Mapping[str, Workflow], switched_off: Callable[[], Container[str]]
) -> Iterator[AwaitedRun]:
    """Those that the release starts, that have not appeared, and that the draft's results cannot stand in for."""
    ready_at, pushed_at = timeline.ready_at, reports.first_seen_at
    if timeline.draft or ready_at is None or (pushed_at or 0) > ready_at + LAG_SECONDS:
        return
    started = _runs_for_the_pull_request(reports)
    for file, workflow in workflows.items():
        if not workflow.lists(READY):
            continue
        if file in started:
            if started[file][-1][0].changed_by_draft:
                yield AwaitedRun(file, is_sure=True)
        elif file not in switched_off():
            head_was_released = pushed_at is not None and pushed_at <= ready_at
            yield AwaitedRun(file, is_sure=head_was_released and not workflow.may_not_start)


def _runs_for_the_pull_request(reports: Reports) -> dict[str, Runs]:
    by_file: dict[str, Runs] = {}
    for run, suite in reports.workflow_suites():
        if run.event.startswith("pull_request"):
            by_file[suite.file] = [*by_file.get(suite.file, ()), (run, suite)]
    return by_file


def _saw_draft(runs: Runs, workflow: Workflow, timeline: Timeline, pushed_at: float | None) -> bool:
    """Of the last of these. It can be newer than the release and still be that of a push or a label just before."""
    *earlier, (run, suite) = runs
    ready_at = timeline.ready_at
    if timeline.draft or ready_at is None:
        return timeline.draft
    if run.created_at < ready_at:
        return True
    starts_on_a_push = workflow.may_start_on(PUSHED) or workflow.may_start_on("opened")
    if starts_on_a_push and not earlier:  # so this is the run of the push itself
        return (pushed_at or run.created_at) <= ready_at + LAG_SECONDS
    # A run that failed or was cancelled skips jobs for that reason, so only a clean one is compared.
    clean = [its_suite for other, its_suite in earlier if other.conclusion in ("success", "skipped")]
    if run.created_at > ready_at + LAG_SECONDS or any(older.skipped > suite.skipped for older in clean):
        return False
    if starts_on_a_push and earlier[0][0].created_at >= ready_at:
        return True
    labels = timeline.labels_that_start(workflow, ready_at - LAG_SECONDS, ready_at)
    not_of_the_push = earlier[1:] if starts_on_a_push else earlier
    return len(labels) > sum(other.created_at >= min(labels, default=0) for other, _ in not_of_the_push)


def _makes_up_for(on_draft: Suite, runs: Runs, workflow: Workflow, timeline: Timeline) -> bool:
    """Whether the last of these ran what the draft left out, or is more than a label's, which may skip it all again."""
    run, suite = runs[-1]
    if on_draft.skipped - suite.skipped:
        return True
    labels = timeline.labels_that_start(workflow, timeline.ready_at or 0, run.created_at)
    since_the_release = sum(its.run is not None and not its.run.on_draft for _, its in runs)
    return since_the_release > len(labels)
