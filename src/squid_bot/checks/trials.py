"""Runs commands on commits, one trial at a time in a heavy slot, and remembers the results by tree."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.clock import DAY, Clock
from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, CheckSettings, Config
from squid_bot.jobs.job import StepResult
from squid_bot.jobs.preparation import SETUP
from squid_bot.store.store import Store
from squid_bot.store.table import Table
from squid_bot.triage.model import Failure

Commands = Mapping[str, CheckSettings]
KEEP_SECONDS = 7 * DAY
MOST_ATTEMPTS_KEPT = 6


def verify_commands(config: Config, checks_run_here: bool) -> Commands:
    """Empty when nothing is screened."""
    if config.shepherd.verify is None:
        return config.checks if checks_run_here else {}
    limit = max((check.timeout_seconds for check in config.checks.values()), default=CHECK_TIMEOUT_SECONDS)
    return {"verify": CheckSettings(config.shepherd.verify, timeout_seconds=limit)}


class TrialResult(Struct, frozen=True):
    verdict: Literal["passed", "failed", "unknown"]  # unknown: it could not run, or was cut off
    serial: int  # orders all attempts, on any tree
    at: float = 0
    failures: tuple[Failure, ...] = ()


def has_passed(attempts: Sequence[TrialResult]) -> bool:
    return any(attempt.verdict == "passed" for attempt in attempts)


class Results(Struct, frozen=True):
    key: str
    attempts: tuple[TrialResult, ...]


class Trial(Struct, frozen=True):
    owner: str
    serial: int
    commit: str
    tree: str
    commands: dict[str, CheckSettings]
    subject: str  # for people
    abandoned: bool = False

    @property
    def job(self) -> str:
        return _job_name(self.serial)


def _job_name(serial: int) -> str:
    return f"verify-{serial}"


class Trials:
    def __init__(self, owner: str, config: Config, jobs: CheckJobs, store: Store, clock: Clock) -> None:
        self._owner = owner
        self._config = config
        self._jobs = jobs
        self._store = store
        self._clock = clock
        self._results = Table(store.database, "trial_results", Results, key=lambda results: results.key)
        self._trials = Table(store.database, "trial", Trial, key=lambda trial: trial.owner)

    def attempts(self, tree: str, commands: Commands) -> tuple[TrialResult, ...]:
        results = self._results.get(self._key(tree, commands))
        return results.attempts if results else ()

    def forget(self, tree: str, commands: Commands) -> None:
        self._results.delete(self._key(tree, commands))

    def running(self) -> Trial | None:
        return self._trials.get(self._owner)

    def start(self, commit: str, tree: str, commands: Commands, subject: str) -> None:
        serial = self._store.database.next_number("trial", taken=lambda it: self._jobs.is_taken(_job_name(it)))
        self._launch(self._trials.put(Trial(self._owner, serial, commit, tree, dict(commands), subject)))

    def _launch(self, trial: Trial) -> None:
        self._jobs.start(trial.job, trial.commit, trial.commands, f"verify on {trial.subject}")

    def abandon(self) -> None:
        if trial := self.running():
            self._trials.put(replace(trial, abandoned=True))
            self._jobs.job(trial.job).ask_to_stop()

    def wait(self) -> None:
        if trial := self.running():
            self._jobs.job(trial.job).wait()

    def collect(self) -> None:
        """Records the result of a trial that has ended."""
        trial = self.running()
        match self._jobs.job(trial.job).state() if trial else None:
            case "unstarted" if trial:
                self._launch(trial)
            case "finished" | "lost" if trial:
                self._record(trial, self._attempt(trial, self._jobs.finish(trial.job, list(trial.commands))))

    def _record(self, trial: Trial, attempt: TrialResult) -> None:
        with self._store.transaction():
            self._trials.delete(self._owner)
            if not (trial.abandoned and attempt.verdict == "unknown"):
                attempts = (*self.attempts(trial.tree, trial.commands), attempt)[-MOST_ATTEMPTS_KEPT:]
                self._results.put(Results(self._key(trial.tree, trial.commands), attempts))
            verdict = {"unknown": "was stopped" if trial.abandoned else "could not run"}.get(attempt.verdict)
            self._store.ledger.add("verified", None, f"verify {verdict or attempt.verdict} on {trial.subject}")

    def _attempt(self, trial: Trial, outcomes: Mapping[str, tuple[StepResult | None, Path]]) -> TrialResult:
        from squid_bot.triage.classify import digest_log  # slow to import, and `status` does not need it

        bad = {name: (result, log) for name, (result, log) in outcomes.items() if not (result and result.ok)}
        failures = [(digest_log(log, name, self._config), result) for name, (result, log) in bad.items()]
        real = tuple(failure for failure, result in failures if _is_about_the_code(failure, result))
        if real or not failures:
            return TrialResult("failed" if real else "passed", trial.serial, self._clock.now(), real)
        return TrialResult("unknown", trial.serial, self._clock.now(), tuple(failure for failure, _ in failures))

    def _key(self, tree: str, commands: Commands) -> str:
        return f"{tree}:{self._jobs.recipe(commands)}"

    def prune(self) -> None:
        for results in self._results.all():
            if results.attempts[-1].at < self._clock.now() - KEEP_SECONDS:
                self._results.delete(results.key)


def _is_about_the_code(failure: Failure, result: StepResult | None) -> bool:
    if result is None or result.name == SETUP or failure.triage == "infra":
        return False
    return result.status == "timed_out" or (result.status == "exited" and result.exit_code not in (126, 127, 137, 143))
