"""What each command has done on each tree. Checks, screening, evidence and main share it, so no pass is repeated."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.clock import DAY, Clock
from squid_bot.config.schema import CheckSettings, Config
from squid_bot.jobs.job import StepResult
from squid_bot.jobs.preparation import SETUP
from squid_bot.store.store import Store
from squid_bot.store.table import Table
from squid_bot.triage.model import Failure

Commands = Mapping[str, CheckSettings]
Outcomes = Mapping[str, tuple[StepResult | None, Path]]  # by check: the step that decided it, and its log

KEEP_SECONDS = 7 * DAY
MOST_ATTEMPTS_KEPT = 6
TRIES = 2  # failures on one tree, before they are taken for the code's fault


class TrialResult(Struct, frozen=True):
    verdict: Literal["passed", "failed", "unknown"]  # unknown: it could not run, or was cut off
    serial: int  # orders all attempts, on any tree
    at: float = 0
    failures: tuple[Failure, ...] = ()
    log: str | None = None
    was_a_check: bool = False  # so the forge shows it, and flakes are learned from its rerun there


Attempts = Sequence[TrialResult]


def has_passed(attempts: Attempts) -> bool:
    return any(attempt.verdict == "passed" for attempt in attempts)


def failures_in(attempts: Attempts) -> list[Failure]:
    return [failure for attempt in attempts if attempt.verdict == "failed" for failure in attempt.failures]


class Results(Struct, frozen=True):
    key: str
    attempts: tuple[TrialResult, ...]


class LastFlake(Struct, frozen=True):
    """When a command last failed and then passed on one tree."""

    recipe: str
    at: float


class TreeResults:
    def __init__(self, config: Config, jobs: CheckJobs, store: Store, clock: Clock) -> None:
        self._config = config
        self._jobs = jobs
        self._store = store
        self._clock = clock
        self._results = Table(store.database, "trial_results", Results, key=lambda results: results.key)
        self._flakes = Table(store.database, "last_flake", LastFlake, key=lambda flake: flake.recipe)

    def pass_of(self, tree: str, check: CheckSettings) -> TrialResult | None:
        return next((attempt for attempt in self._of(tree, check) if attempt.verdict == "passed"), None)

    def unpassed(self, tree: str, commands: Commands) -> Commands:
        return {name: check for name, check in commands.items() if not self.pass_of(tree, check)}

    def attempts(self, tree: str, commands: Commands) -> Attempts:
        """Of these commands together, oldest first. They have passed once each of them has."""
        each = [self._of(tree, check) for check in commands.values()]
        setbacks = [attempt for attempts in each for attempt in attempts if attempt.verdict != "passed"]
        serials = sorted({attempt.serial for attempt in setbacks})
        together = [_joined([it for it in setbacks if it.serial == serial]) for serial in serials]
        if each and all(map(has_passed, each)):
            passes = (attempt for attempts in each for attempt in attempts if attempt.verdict == "passed")
            together.append(max(passes, key=lambda attempt: attempt.serial))
        return sorted(together, key=lambda attempt: attempt.serial)

    def have_flaked(self, commands: Commands) -> bool:
        return any(self._flakes.get(self._recipe(check)) for check in commands.values())

    def tries(self, commands: Commands) -> int:
        """A command that has flaked lately may do so twice in a row."""
        return TRIES + self.have_flaked(commands)

    def judge(self, outcomes: Outcomes, were_checks: bool = False) -> dict[str, TrialResult]:
        """Reads the logs of one job's failures, so it belongs outside any transaction."""
        serial, now = self._store.database.next_number("trial_result"), self._clock.now()
        judged = {}
        for name, (step, log) in outcomes.items():
            if step and step.ok:
                judged[name] = TrialResult("passed", serial, now, (), str(log), were_checks)
                continue
            from squid_bot.triage.classify import digest_log  # slow to import, and `status` does not need it

            failure = digest_log(log, name, self._config)
            verdict: Literal["failed", "unknown"] = "failed" if _is_about_the_code(failure, step) else "unknown"
            judged[name] = TrialResult(verdict, serial, now, (failure,), str(log), were_checks)
        return judged

    def record(self, tree: str, check: CheckSettings, result: TrialResult) -> None:
        with self._store.transaction():
            earlier = self._of(tree, check)
            if has_passed(earlier):
                return
            if result.verdict == "passed" and failures_in(earlier):
                self._learn_of_a_flake(tree, check, earlier)
            self._results.put(Results(self._key(tree, check), (*earlier, result)[-MOST_ATTEMPTS_KEPT:]))

    def record_pass(self, tree: str, check: CheckSettings) -> None:
        """One that left no log of its own."""
        serial = self._store.database.next_number("trial_result")
        self.record(tree, check, TrialResult("passed", serial, self._clock.now()))

    def _learn_of_a_flake(self, tree: str, check: CheckSettings, earlier: Attempts) -> None:
        from squid_bot.triage.flakes import note_flake

        self._flakes.put(LastFlake(self._recipe(check), self._clock.now()))
        if not any(attempt.was_a_check for attempt in earlier):
            note_flake(self._store, failures_in(earlier)[-1], tree, self._clock.now())

    def forget(self, tree: str, commands: Commands) -> None:
        for check in commands.values():
            self._results.delete(self._key(tree, check))

    def prune(self) -> None:
        cutoff = self._clock.now() - KEEP_SECONDS
        with self._store.transaction():
            for results in self._results.all():
                if results.attempts[-1].at < cutoff:
                    self._results.delete(results.key)
            for flake in self._flakes.all():
                if flake.at < cutoff:
                    self._flakes.delete(flake.recipe)

    def _of(self, tree: str, check: CheckSettings) -> Attempts:
        results = self._results.get(self._key(tree, check))
        return results.attempts if results else ()

    def _key(self, tree: str, check: CheckSettings) -> str:
        return f"{tree}:{self._recipe(check)}"

    def _recipe(self, check: CheckSettings) -> str:
        """Without its name: `verify` may be the very command of a check."""
        return self._jobs.recipe({"": check})


def _joined(setbacks: Attempts) -> TrialResult:
    """Those of one job. A real failure outweighs a command that could not run."""
    decisive = [attempt for attempt in setbacks if attempt.verdict == "failed"] or setbacks
    failures = tuple(failure for attempt in decisive for failure in attempt.failures)
    return TrialResult(decisive[0].verdict, decisive[0].serial, decisive[0].at, failures)


def _is_about_the_code(failure: Failure, result: StepResult | None) -> bool:
    if result is None or result.name == SETUP or failure.triage == "infra":
        return False
    return result.status == "timed_out" or (result.status == "exited" and result.exit_code not in (126, 127, 137, 143))
