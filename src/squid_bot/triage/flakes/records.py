"""What is remembered of reruns, and what is learned from them."""

from msgspec import Struct

from squid_bot.store.store import Store
from squid_bot.store.table import Cell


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
