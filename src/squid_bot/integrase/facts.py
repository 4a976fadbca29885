"""Everything that the policy may know besides the pull request itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from squid_bot.config.schema import MergeMethod, Shepherd
from squid_bot.forge import labels
from squid_bot.forge.model import Base, Check, CommitChecks, PullRequest, Reference
from squid_bot.store.pulls import PullRecord
from squid_bot.store.work import IssueRecord
from squid_bot.triage.model import Digest, Failure

Health = Literal["green", "red", "unknown"]
DependencyState = Literal["open", "closed", "merged", "missing"]


class BatchLink(Struct, frozen=True):
    """Main with the first few pull requests of a batch merged in. A chain's first link is main alone."""

    commit: str
    tree: str
    number: int = 0  # the pull request that this link adds
    head: str = ""
    joined_at: float = 0


class Blame(Struct, frozen=True):
    number: int
    head: str
    at: float
    digest: Digest


@dataclass(frozen=True)
class Screen:
    """What screening knows.

    Results belong to trees, so they stay true however a tree comes to be main's. The facts that the merge policy needs.
    """

    tip_since: float  # no later than this, main's tip became its tip
    cleared: tuple[BatchLink, ...] = ()  # verified on main as it stands, in the order in which they must merge
    blames: Mapping[int, Blame] = field(default_factory=dict)
    main_failures: tuple[Failure, ...] = ()  # of `verify` on main alone
    main_failed_at: str | None = None  # the commit that those were seen on
    has_priority: bool = False  # the batch has had to start over, so no other merge may move main under it
    trouble: str | None = None  # why `verify` cannot run


@dataclass(frozen=True)
class Line:
    """The pull requests that must be brought up to date before they merge."""

    first: int | None = None  # that has been, and is on its way
    waiting: tuple[int, ...] = ()


@dataclass(frozen=True)
class Facts:
    now: float
    settings: Shepherd
    base: Base
    records: Mapping[int, PullRecord] = field(default_factory=dict)  # each for its pull request's current head
    fleet: Mapping[int, IssueRecord] = field(default_factory=dict)  # by pull request
    digests: Mapping[int, Digest] = field(default_factory=dict)
    dependencies: Mapping[Reference, tuple[Reference, ...]] = field(default_factory=dict)
    dependency_states: Mapping[Reference, DependencyState] = field(default_factory=dict)
    unverified_merges: int = 0
    objections: Mapping[int, str] = field(default_factory=dict)  # to a fleet PR, that the promoter has yet to see
    unmended_on_main: tuple[str, ...] = ()  # checks that really failed there, and have not passed since
    screen: Screen | None = None  # None without `verify`
    line: Line = Line()
    checks_are_batched: bool = False  # `verify` is the checks themselves, so a batch's pass is each member's
    main_is_in_doubt: bool = False  # a failure there has yet to be confirmed on this box
    second_tries: frozenset[int] = frozenset()  # the pull requests whose failure has yet to be confirmed
    yielding: Mapping[int, str] = field(default_factory=dict)  # why a pull request must let another merge first

    @property
    def merge_method(self) -> MergeMethod:
        return self.settings.merge_method or next(iter(self.base.merge_methods), "squash")

    @property
    def required(self) -> list[str]:
        return sorted({*self.settings.required_checks, *self.base.required})

    def record(self, pr: PullRequest) -> PullRecord:
        return self.records.get(pr.number) or PullRecord(pr.number, pr.title, pr.head, head_seen_at=self.now)

    def ignores(self, check_name: str) -> bool:
        """A required check is never ignored."""
        return check_name not in self.required and self.settings.lists_as_ignored(check_name)

    @property
    def main_failures(self) -> list[Check]:
        """The required checks whose last finished result on main failed."""
        return [check for name in self.required for check in last_results(self.base, name) if check.state == "failure"]

    @property
    def failing_on_main(self) -> list[str]:
        """The names of those checks, and of what `verify` finds failing on main alone."""
        found_here = [failure.check for failure in self.screen.main_failures] if self.screen else []
        unmended = (name for name in self.unmended_on_main if name in self.required)
        return list(dict.fromkeys([*(check.name for check in self.main_failures), *found_here, *unmended]))

    @property
    def main_health(self) -> Health:
        if self.failing_on_main:
            return "unknown" if self.main_is_in_doubt else "red"
        return "green" if any(last_results(self.base, name) for name in self.required) else "unknown"

    @property
    def main_is_running(self) -> bool:
        return any(commit.running for commit in self.base.commits)


def last_results(base: Base, name: str) -> list[Check]:
    """From the newest commit on which this check finished."""
    return next(filter(None, (results_on(commit, name) for commit in base.commits)), [])


def results_on(commit: CommitChecks, name: str) -> list[Check]:
    """Cancelled and skipped are no result, and a success is none while another job of that name lacks one."""
    checks = commit.named(name)
    states = {check.state for check in checks} - {"skipped"}
    has_result = "failure" in states or states == {"success"}
    return [check for check in checks if check.state in ("success", "failure")] if has_result else []


def ran_to_its_end(commit: CommitChecks) -> bool:
    """So a check that is absent from it is not merely yet to come."""
    states = {check.state for check in commit.checks} - {"skipped"}
    cut_off = any(run.conclusion == "cancelled" for run in commit.runs)
    return bool(states) and states <= {"success", "failure"} and not (commit.running or cut_off)


def has_verdict(commit: CommitChecks, awaited: Sequence[str]) -> bool:
    """A filter may leave an awaited check out, and then its absence is all there is to know."""
    results = [results_on(commit, name) for name in awaited]
    failed = any(check.failed for checks in results for check in checks)
    return failed or (bool(results) and all(results)) or ran_to_its_end(commit)


def fixes_main(pr: PullRequest) -> bool:
    return pr.has_from_a_writer(labels.FIXES_MAIN)
