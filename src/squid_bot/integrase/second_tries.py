"""Before an agent is paid to fix a failure, or main is called red, it is tried again on this box."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.checks.results import Commands, failures_in, has_passed
from squid_bot.checks.trials import Trials, verify_commands
from squid_bot.config.schema import CheckSettings, Config
from squid_bot.forge.model import CommitChecks, PullRequest, WorkflowRun
from squid_bot.git.clone import Clone
from squid_bot.integrase.bisection import tries_on_main
from squid_bot.integrase.blame import is_its_own
from squid_bot.jobs.commands import shell_line
from squid_bot.triage.model import Failure

OWNER = "second try"  # begins the owner of each of its trials
MAIN = 0  # in place of a pull request's number


@dataclass(frozen=True)
class SecondTry:
    """A trial that has yet to be made."""

    tree: str
    parents: tuple[str, ...]  # a single one is the commit to test
    commands: Commands


@dataclass(frozen=True)
class Findings:
    failures: tuple[Failure, ...]  # those that passed here are flakes now, so the forge runs them again
    due: SecondTry | None = None


class SecondTries:
    def __init__(self, config: Config, checks_run_here: bool, trials: Trials, clone: Clone) -> None:
        self._checks = config.checks if checks_run_here else {}
        self._verify = verify_commands(config, checks_run_here)
        self._verify_forks = config.shepherd.verify_forks
        self._trials = trials
        self._results = trials.results
        self._clone = clone

    def of_pull(self, pr: PullRequest, tip: str, failures: Sequence[Failure], is_the_fleets: bool) -> Findings:
        """A test that the edit adds or changes gets no second try, and no excuse as a flake."""
        doubtful = [failure for failure in failures if failure.triage in ("real", "flake")]
        has_its_code = is_the_fleets or bool(self._verify)
        own = [failure for failure in doubtful if has_its_code and is_its_own(self._clone, tip, pr.head, failure)]
        if own:
            as_real = {"triage": "real", "reason": "a test that it adds or changes failed"}
            flaky = [failure for failure in own if failure.triage == "flake"]
            return Findings(tuple(replace(it, **as_real) if it in flaky else it for it in failures))
        if pr.fork and not self._verify_forks:
            return Findings(tuple(failures))
        return self._look_into(pr.checks, failures, is_main=False)

    def of_main(self, commit: CommitChecks, failures: Sequence[Failure]) -> Findings:
        return self._look_into(commit, failures, is_main=True)

    def _look_into(self, commit: CommitChecks, failures: Sequence[Failure], is_main: bool) -> Findings:
        """One failure that stands is enough, so then no other is tried."""
        found, due = [], []
        for failure in failures:
            run = commit.rerunnable(failure.run_id)
            is_doubtful = run is not None and run.attempt == 1 and failure.triage == "real"
            outcome = self._next_for(failure, run, is_main) if run and is_doubtful else failure
            found.append(failure if isinstance(outcome, SecondTry) else outcome)
            due += [outcome] if isinstance(outcome, SecondTry) else []
        one_stands = sum(failure.triage == "real" for failure in found) > len(due)
        return Findings(tuple(found), due[0] if due and not one_stands else None)

    def _next_for(self, failure: Failure, run: WorkflowRun, is_main: bool) -> Failure | SecondTry:
        """The failure as it is now known, or the trial that would tell."""
        ways = self._ways_to_try(failure)
        tested = self._as_tested(run) if ways else None
        if tested is None:
            return failure
        tree, parents = tested
        for commands in ways:
            attempts = self._results.attempts(tree, commands)
            if has_passed(attempts):
                return replace(failure, triage="flake", reason="it passed on this box, on the same files")
            again = {test for its in failures_in(attempts) for test in its.tests}
            is_of_no_use = attempts and not (again.intersection(failure.tests) or commands is ways[-1])
            if is_of_no_use or any(attempt.verdict == "unknown" for attempt in attempts):
                continue
            tries = self._results.tries(commands)
            failed = len(attempts) + (failure.check not in self._checks)  # a check that ran here is among them
            is_confirmed = failed >= (tries_on_main(tries) if is_main else tries)
            return failure if is_confirmed else SecondTry(tree, parents, commands)
        return failure

    def _ways_to_try(self, failure: Failure) -> list[Commands]:
        """A check of this box runs whole, so that its pass counts. For another's, the failed tests are quickest."""
        if failure.check in self._checks:
            return [{failure.check: self._checks[failure.check]}]
        if not self._verify:
            return []
        if failure.tests and failure.repro:
            limit = max(check.timeout_seconds for check in self._verify.values())
            return [{failure.check: CheckSettings(failure.repro, timeout_seconds=limit)}, self._verify]
        is_in_verify = failure.repro and any(failure.repro in shell_line(it.run) for it in self._verify.values())
        return [self._verify] if failure.tests or is_in_verify else []

    def _as_tested(self, run: WorkflowRun) -> tuple[str, tuple[str, ...]] | None:
        """The tree and its parents. Where the forge does not say what it merged the head with, the head alone."""
        self._clone.bring(run.head)
        if run.tested_base is None or self._clone.is_ancestor(run.tested_base, run.head):
            return self._clone.tree_of(run.head), (run.head,)
        merged = self._clone.merge(run.tested_base, run.head)
        return None if merged.conflicts else (merged.tree, (run.tested_base, run.head))

    def collect(self, number: int) -> None:
        self._trials.collect(f"{OWNER} {number}")

    def tend(self, number: int, due: SecondTry | None) -> bool:
        """Starts the trial that is due, and stops one that no longer is. Whether one is running."""
        owner = f"{OWNER} {number}"
        running = self._trials.running(owner)
        if running and (due is None or due.tree != running.tree):
            self._trials.abandon(owner)
        elif due and not running:
            is_a_merge = len(due.parents) > 1
            commit = self._clone.scratch_commit(due.tree, due.parents, "Test merge") if is_a_merge else due.parents[0]
            subject = f"PR #{number}" if number else f"the base branch at {commit[:8]}"
            self._trials.start(owner, commit, due.tree, due.commands, f"{subject}, in case its failure was chance")
        return bool(running or due)

    def subjects(self) -> set[int]:
        return {int(trial.owner.removeprefix(OWNER)) for trial in self._trials.all_running(OWNER)}
