"""Runs commands on commits in a heavy slot, one trial at a time for each owner, and records the results."""

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.checks.results import Commands, Outcomes, TreeResults
from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, CheckSettings, Config
from squid_bot.store.store import Store
from squid_bot.store.table import Table


def verify_commands(config: Config, checks_run_here: bool) -> Commands:
    """Empty when nothing is screened."""
    if config.shepherd.verify is None:
        return config.checks if checks_run_here else {}
    limit = max((check.timeout_seconds for check in config.checks.values()), default=CHECK_TIMEOUT_SECONDS)
    return {"verify": CheckSettings(config.shepherd.verify, timeout_seconds=limit)}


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
    def __init__(self, jobs: CheckJobs, results: TreeResults, store: Store) -> None:
        self.results = results
        self._jobs = jobs
        self._store = store
        self._trials = Table(store.database, "trial", Trial, key=lambda trial: trial.owner)

    def running(self, owner: str) -> Trial | None:
        return self._trials.get(owner)

    def all_running(self, owners_beginning: str = "") -> list[Trial]:
        return [trial for trial in self._trials.all() if trial.owner.startswith(owners_beginning)]

    def start(self, owner: str, commit: str, tree: str, commands: Commands, subject: str) -> None:
        """Those of the commands that have passed on this tree are left out."""
        serial = self._store.database.next_number("trial", taken=lambda it: self._jobs.is_taken(_job_name(it)))
        due = dict(self.results.unpassed(tree, commands))
        self._launch(self._trials.put(Trial(owner, serial, commit, tree, due, subject)))

    def _launch(self, trial: Trial) -> None:
        self._jobs.start(trial.job, trial.commit, trial.commands, f"verify on {trial.subject}")

    def abandon(self, owner: str) -> None:
        if trial := self.running(owner):
            self._trials.put(replace(trial, abandoned=True))
            self._jobs.job(trial.job).ask_to_stop()

    def wait(self, trial: Trial) -> None:
        self._jobs.job(trial.job).wait()

    def collect(self, owner: str) -> None:
        """Records the result of a trial that has ended."""
        trial = self.running(owner)
        match self._jobs.job(trial.job).state() if trial else None:
            case "unstarted" if trial:
                self._launch(trial)
            case "finished" | "lost" if trial:
                self._record(trial, self._jobs.finish(trial.job, list(trial.commands)))

    def _record(self, trial: Trial, outcomes: Outcomes) -> None:
        judged = self.results.judge(outcomes)
        verdicts = {result.verdict for result in judged.values()}
        unknown = "was stopped" if trial.abandoned else "could not run"
        verdict = "failed" if "failed" in verdicts else unknown if "unknown" in verdicts else "passed"
        with self._store.transaction():
            self._trials.delete(trial.owner)
            for name, result in judged.items():
                if not (trial.abandoned and result.verdict == "unknown"):
                    self.results.record(trial.tree, trial.commands[name], result)
            self._store.ledger.add("verified", None, f"verify {verdict} on {trial.subject}")
