"""Gathers the facts for one reading of the forge. It writes nothing, so `why` and `--dry-run` use it too."""

from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import replace as with_changes

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import Shepherd
from squid_bot.errors import NotFound
from squid_bot.forge import labels
from squid_bot.forge.model import Base, PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.integrase.facts import DependencyState, Facts
from squid_bot.integrase.policy import is_ours_to_judge
from squid_bot.store.pulls import MainRecord, PullRecord
from squid_bot.store.store import LIVE, Store
from squid_bot.triage.digests import Digests


@dataclass(frozen=True)
class Reading:
    prs: list[PullRequest]  # those that are ours to judge
    facts: Facts
    main: MainRecord


class Observer:
    def __init__(self, settings: Shepherd, forge: Forge, store: Store, digests: Digests, clock: Clock) -> None:
        self._settings = settings
        self._forge = forge
        self._store = store
        self._digests = digests
        self._clock = clock

    def read(self, only: int | None = None) -> Reading:
        snapshot = self._forge.snapshot(only)
        fleet = {item.pr: item for item in self._store.items.on(LIVE) if item.pr}
        prs = [pr for pr in snapshot.pull_requests if is_ours_to_judge(pr, list(fleet))]
        dependencies = {pr.number: self._dependencies(pr) for pr in snapshot.pull_requests}
        wanted = {number for pr in prs for number in dependencies[pr.number]}
        facts = Facts(
            now=self._clock.now(),
            settings=self._settings,
            base=snapshot.base,
            records={pr.number: self._record(pr) for pr in prs},
            fleet=fleet,
            digests={pr.number: self._digests.of(pr, snapshot.base) for pr in prs if _has_failed(pr)},
            dependencies=dependencies,
            dependency_states={n: "open" if n in dependencies else self._dependency_state(n) for n in wanted},
        )
        main = _main_after(self._store.main.get(), facts)
        return Reading(prs, with_changes(facts, unverified_merges=len(main.unverified_merges) * main.runs_checks), main)

    def _record(self, pr: PullRequest) -> PullRecord:
        known = self._store.pulls.get(pr.number)
        if known and known.live and known.head == pr.head:
            return replace(known, title=pr.title)
        fresh = PullRecord(pr.number, pr.title, pr.head, head_seen_at=self._clock.now())
        if known and known.update_requested_at and self._forge.is_branch_update(known.head, pr.head):
            return replace(fresh, updated_from=known.head, inherits_approval=known.approved_at_update)
        return fresh

    def _dependencies(self, pr: PullRequest) -> tuple[int, ...]:
        recorded = self._store.dependencies.get(pr.number)
        return tuple(dict.fromkeys([*labels.dependencies_in(pr.body), *(recorded.after if recorded else ())]))

    def _dependency_state(self, number: int) -> DependencyState:
        known = self._store.pulls.get(number) or self._store.items.get(number)
        if known and known.state == "merged":
            return "merged"
        try:
            return self._forge.state_of(number)
        except NotFound:
            return "missing"


def _has_failed(pr: PullRequest) -> bool:
    return pr.mergeable is False or any(check.failed for check in pr.checks.checks)


def _main_after(main: MainRecord, facts: Facts) -> MainRecord:
    """What is remembered of main, brought up to this reading."""
    reported = any(commit.checks or commit.runs for commit in facts.base.commits)
    return MainRecord(
        health=facts.main_health,
        # A burst of merges can push every checked commit out of view, so that alone does not make main check-less.
        runs_checks=reported or (main.runs_checks and bool(main.unverified_merges)),
        unverified_merges=_still_unverified(main.unverified_merges, facts.base, facts.required),
    )


def _still_unverified(merges: Iterable[str], base: Base, required: list[str]) -> tuple[str, ...]:
    newer: set[str] = set()
    for commit in base.commits:
        decisive = [check for check in commit.checks if check.name in required] or commit.checks
        states = {check.state for check in decisive} - {"skipped"}
        if "failure" in states or states == {"success"}:
            return tuple(merge for merge in merges if merge in newer)
        newer.add(commit.sha)
    return tuple(merges)[-1000:]
