"""Which jobs and tests fail and then pass with no change: learned from the forge's reruns, and given an issue each."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR, MINUTE, Clock
from squid_bot.config.schema import Config
from squid_bot.errors import NotFound, ServiceError, SquidError
from squid_bot.files import locked
from squid_bot.forge.model import Check, WorkflowRun
from squid_bot.forge.protocol import Forge
from squid_bot.store.store import Store
from squid_bot.store.table import Cell, Table
from squid_bot.text import fenced, listing, one_line
from squid_bot.triage.classify import LISTED_TESTS
from squid_bot.triage.failed_jobs import JobReadings, combined
from squid_bot.triage.findings import Findings
from squid_bot.triage.model import Failure

MIN_PASSES = 2
MIN_PASS_RATE = 0.8
MIN_PULL_REQUESTS = 2

WINDOW = 14 * DAY
REFRESH_SECONDS = 6 * HOUR
RETRY_SECONDS = 15 * MINUTE

LABEL = "flaky"


class PastRerun(Struct, frozen=True):
    """A job that failed, and what its next execution on the same commit did."""

    job: str
    passed: bool
    cause: str  # of the failure
    tests: tuple[str, ...] = ()  # that failed, and then did as the job did
    url: str | None = None


class RerunRun(Struct, frozen=True):
    id: int
    attempt: int  # the last that was read
    workflow: str
    created_at: float
    change: str | None  # the pull request's branch; None on the base
    reruns: tuple[PastRerun, ...]


class TestHistory(Struct, frozen=True):
    test: str
    passed_on_rerun: int
    failed_again: int
    pull_requests: int  # in how many it failed and then passed
    learned_flaky: bool


class JobHistory(Struct, frozen=True):
    job: str
    workflow: str
    passed_on_rerun: int
    failed_again: int
    rerun_pass_rate: float
    learned_flaky: bool
    causes: tuple[str, ...]  # the commonest first
    tests: tuple[TestHistory, ...]
    examples: tuple[str, ...]  # where the latest failures' logs are

    @property
    def reruns(self) -> int:
        return self.passed_on_rerun + self.failed_again


class Learned(Struct, frozen=True):
    jobs: tuple[JobHistory, ...] = ()

    @property
    def tests(self) -> set[str]:
        return {test.test for job in self.jobs for test in job.tests if test.learned_flaky}

    def job(self, workflow: str, name: str) -> JobHistory | None:
        """Its history, if it is learned to be flaky."""
        return next((j for j in self.jobs if j.learned_flaky and (j.workflow, j.job) == (workflow, name)), None)


def learned_flakes(store: Store) -> Cell[Learned]:
    return Cell(store.database, "learned_flakes", Learned)


def _rerun_runs(store: Store) -> Table[RerunRun]:
    return Table(store.database, "rerun_run", RerunRun, key=lambda run: run.id)


def note_flake(store: Store, failure: Failure, tree: str, now: float) -> None:
    """One that screening met, which no forge knows of. The next refresh learns from it."""
    cause = _cause(Findings(tests=failure.tests, errors=failure.errors))
    rerun = PastRerun(failure.check, True, cause, failure.tests, failure.url)
    number = -store.database.next_number("flake")  # the forge's runs have the positive ones
    _rerun_runs(store).put(RerunRun(number, 2, "screening", now, tree, (rerun,)))


def learn(runs: Sequence[RerunRun]) -> Learned:
    by_job: dict[tuple[str, str], list[PastRerun]] = defaultdict(list)
    for run in runs:
        for rerun in run.reruns:
            by_job[run.workflow, rerun.job].append(rerun)
    tests = _tests(runs)
    jobs = [_job(workflow, name, reruns, tests) for (workflow, name), reruns in by_job.items()]
    return Learned(tuple(sorted(jobs, key=lambda job: (not job.learned_flaky, -job.passed_on_rerun, job.job))))


def _is_flaky(passed: int, reruns: int) -> bool:
    return passed >= MIN_PASSES and passed / reruns >= MIN_PASS_RATE


def _job(workflow: str, name: str, reruns: list[PastRerun], tests: dict[str, TestHistory]) -> JobHistory:
    passed = sum(rerun.passed for rerun in reruns)
    failed_here = Counter(test for rerun in reruns for test in rerun.tests)
    return JobHistory(
        job=name,
        workflow=workflow,
        passed_on_rerun=passed,
        failed_again=len(reruns) - passed,
        rerun_pass_rate=round(passed / len(reruns), 3),
        learned_flaky=_is_flaky(passed, len(reruns)),
        causes=tuple(cause for cause, _ in Counter(rerun.cause for rerun in reruns).most_common(5)),
        tests=tuple(
            tests[test]
            for rank, (test, _) in enumerate(failed_here.most_common())
            if rank < 10 or tests[test].learned_flaky
        ),
        examples=tuple(rerun.url for rerun in reruns[::-1] if rerun.url)[:3],
    )


def _tests(runs: Sequence[RerunRun]) -> dict[str, TestHistory]:
    """Counted over all jobs, since one test runs in each leg of a matrix."""
    failed: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    changes: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        for rerun in run.reruns:
            failed.update(rerun.tests)
            for test in rerun.tests if rerun.passed else ():
                passed[test] += 1
                changes[test].update(filter(None, [run.change]))
    return {
        test: TestHistory(
            test,
            passed[test],
            count - passed[test],
            len(changes[test]),
            _is_flaky(passed[test], count) and len(changes[test]) >= MIN_PULL_REQUESTS,
        )
        for test, count in failed.items()
    }


class Scan(Struct, frozen=True):
    due_at: float = 0
    reached: float | None = None  # how far an unfinished scan has got, by the runs' times of creation


class FlakeHistory:
    """Reads the forge's recent reruns. Each run is stored as it is read, so a scan that is cut off resumes."""

    def __init__(self, forge: Forge, store: Store, config: Config, clock: Clock) -> None:
        self._forge = forge
        self._ledger = store.ledger
        self._clock = clock
        self._readings = JobReadings(forge, store, clock)
        self._runs = _rerun_runs(store)
        self._scan = Cell(store.database, "flake_scan", Scan)
        self._learned = learned_flakes(store)

    def refresh_if_due(self) -> bool:
        """Whether it refreshed. A fault goes to the ledger, and it tries again later."""
        try:
            if self._clock.now() < self._scan.get().due_at:
                return False
            self.refresh()
        except SquidError as error:
            self._ledger.add_unless_repeated("fault", None, f"could not refresh the flake history: {error}")
            retry_at = error.retry_at if isinstance(error, ServiceError) else None
            self._scan.put(replace(self._scan.get(), due_at=retry_at or self._clock.now() + RETRY_SECONDS))
            return False
        return True

    def refresh(self) -> Learned:
        """A rerun keeps its run's old place in the list, so each scan lists every day, but reads only what changed."""
        now = self._clock.now()
        start = max(now - WINDOW, self._scan.get().reached or 0)
        span = DAY
        while start <= now:
            runs = self._forge.ci.workflow_runs(start, start + span)
            for run in runs:
                self._read_if_new(run)
            start += span
            span = DAY if runs else 2 * span  # days without a run are not worth a request each
            self._scan.put(replace(self._scan.get(), reached=min(start, now)))
        for old in self._runs.all():
            if old.created_at < now - WINDOW:
                self._runs.delete(old.id)
        learned = learn(self._runs.all())
        self._learned.put(learned)
        self._scan.put(Scan(due_at=now + REFRESH_SECONDS))
        return learned

    def _read_if_new(self, run: WorkflowRun) -> None:
        if run.attempt == 1 or not run.finished:
            return
        if (known := self._runs.get(run.id)) and known.attempt == run.attempt:
            return
        try:
            jobs = self._forge.ci.jobs(run.id)
        except NotFound:  # deleted since it was listed
            return
        on_base = run.branch == self._forge.base_branch and not run.event.startswith("pull_request")
        change = None if on_base else run.branch or run.head
        self._runs.put(RerunRun(run.id, run.attempt, run.workflow, run.created_at, change, self._reruns(jobs)))

    def _reruns(self, jobs: list[Check]) -> tuple[PastRerun, ...]:
        """A cancelled or skipped execution says nothing, whether it came first or second."""
        results: dict[str, list[Check]] = defaultdict(list)
        for job in sorted(jobs, key=lambda job: job.attempt):
            if job.state in ("success", "failure"):
                results[job.name].append(job)
        pairs = (pair for executions in results.values() for pair in pairwise(executions))
        return tuple(self._rerun(a, b) for a, b in pairs if a.state == "failure" and a.attempt < b.attempt)

    def _rerun(self, failed: Check, again: Check) -> PastRerun:
        found = self._findings(failed)
        tests = () if found.infra else found.tests[:LISTED_TESTS]
        # If the job failed again, a runner that stops at the first failure may never have reached the test.
        passed = again.state == "success"
        if tests and not passed:
            repeated = self._findings(again).tests
            tests = tuple(test for test in tests if test in repeated)
        return PastRerun(failed.name, passed, _cause(found), tests, failed.url)

    def _findings(self, job: Check) -> Findings:
        return combined(job, self._readings.of(job))


def _cause(found: Findings) -> str:
    if found.infra:
        return f"infra: {found.infra.cause}"
    if found.tests:
        return one_line(listing(found.tests, 3), 300)
    return "it ran out of time" if found.timed_out else one_line(next(iter(found.errors), "unknown"), 200)


class Filing(Struct, frozen=True):
    marker: str
    issue: int


class _IssueDraft(NamedTuple):
    marker: str
    title: str
    body: str


def file_issues(learned: Learned, forge: Forge, store: Store) -> list[tuple[int, str]]:
    """The number and title of each issue that was opened now."""
    filings = Table(store.database, "flake_filing", Filing, key=lambda filing: filing.marker)
    opened = []
    with locked(store.database.path.with_suffix(".filing")):
        for draft in _drafts(learned):
            if filings.get(draft.marker):
                continue
            # An earlier try may have got through unheard, or another machine may have filed it.
            filed = forge.issues([LABEL], closed_too=True)
            number = next((issue.number for issue in filed if draft.marker in issue.body), None)
            if number is None:
                number = forge.create_issue(draft.title, f"{draft.body}\n\n{draft.marker}", [LABEL])
                opened.append((number, draft.title))
            filings.put(Filing(draft.marker, number))
    return opened


def _drafts(learned: Learned) -> Iterator[_IssueDraft]:
    for job in learned.jobs:
        flaky_tests = [test for test in job.tests if test.learned_flaky]
        for test in flaky_tests:
            yield _draft("test", test.test, test.passed_on_rerun, test.failed_again, job)
        # A job whose every failure was one of those tests needs no issue of its own.
        if job.learned_flaky and not set(job.causes) <= {test.test for test in flaky_tests}:
            yield _draft("check", f"{job.workflow} / {job.job}", job.passed_on_rerun, job.failed_again, job)


def _draft(kind: str, name: str, passed: int, failed: int, job: JobHistory) -> _IssueDraft:
    key = hashlib.sha256(f"{kind} {name}".encode()).hexdigest()[:16]
    details = [f"{kind}: {name}", *(f"{job.job} failed with: {cause}" for cause in job.causes)]
    body = (
        f"This {kind} failed and was run again on the same commit {passed + failed} times in the last 14 days, "
        f"and passed {passed} of those times. Find what makes it unreliable and fix that; do not add retries.\n\n"
        + fenced("\n".join([*details, *(f"log: {url}" for url in job.examples)]))
    )
    return _IssueDraft(f"<!-- squid-bot:flake {key} -->", one_line(f"Fix the flaky {kind} {name}", 200), body)
