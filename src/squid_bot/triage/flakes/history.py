"""Reads the forge's recent reruns. Each run is stored as it is read, so a scan that is cut off resumes."""

from collections import defaultdict
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR, MINUTE, Clock
from squid_bot.config.schema import Config
from squid_bot.errors import NotFound, ServiceError, SquidError
from squid_bot.forge.model import Check, WorkflowRun
from squid_bot.forge.protocol import Forge
from squid_bot.store.store import Store
from squid_bot.store.table import Cell, Table
from squid_bot.text import listing, one_line
from squid_bot.triage.classify import LISTED_TESTS
from squid_bot.triage.findings import Findings
from squid_bot.triage.flakes.learning import learn
from squid_bot.triage.flakes.records import Learned, PastRerun, RerunRun, learned_flakes
from squid_bot.triage.job_facts import combined
from squid_bot.triage.job_readings import JobReadings

WINDOW = 14 * DAY
REFRESH_SECONDS = 6 * HOUR
RETRY_SECONDS = 15 * MINUTE


class Scan(Struct, frozen=True):
    due_at: float = 0
    reached: float | None = None  # how far an unfinished scan has got, by the runs' times of creation


class FlakeHistory:
    def __init__(self, forge: Forge, store: Store, config: Config, clock: Clock) -> None:
        self._forge = forge
        self._ledger = store.ledger
        self._clock = clock
        self._readings = JobReadings(forge, store, clock)
        self._runs = Table(store.database, "rerun_run", RerunRun, key=lambda run: run.id)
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
        while start <= now:
            for run in self._forge.ci.workflow_runs(start, start + DAY):
                self._read_if_new(run)
            start += DAY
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
