"""Finds the commit that broke main, by bisecting on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from squid_bot.checks.trials import Commands, Trials
from squid_bot.config.schema import CheckSettings
from squid_bot.git.clone import Clone
from squid_bot.triage.model import Failure

MOST_SUSPECTS = 200


@dataclass(frozen=True)
class Search:
    suspects: Sequence[str]  # oldest first; a single one is the culprit
    finished: bool = True
    failed_here: bool = False  # the culprit was seen to fail on this machine, twice


class CulpritFinder:
    def __init__(self, verify: Commands, trials: Trials, clone: Clone) -> None:
        self._verify = verify
        self._trials = trials
        self._clone = clone

    def search(self, green: str | None, red: str, failures: Sequence[Failure], seen_by_ci: bool) -> Search:
        """Takes one step, and is called again until it has finished."""
        self._trials.collect()
        self._clone.bring(red)
        history = self._clone.history(red, MOST_SUSPECTS + 1)[::-1]
        if green not in history:
            return Search(())
        line = history[history.index(green) :]
        if self._trials.running():
            return Search(line[1:], finished=False)
        # CI has judged both ends. A failure that only `verify` sees may be older than the green one.
        for commands in self._ways_to_test(failures) if len(line) > 2 or not seen_by_ci else ():
            if search := self._bisect(line, commands):
                return search
        return Search(line[1:] if seen_by_ci else ())

    def stop(self) -> None:
        self._trials.abandon()
        self._trials.collect()

    def _ways_to_test(self, failures: Sequence[Failure]) -> list[Commands]:
        """Just the failed tests are quickest, if they run here at all."""
        if not self._verify:
            return []
        narrow = {
            failure.check: CheckSettings(failure.repro) for failure in failures if failure.tests and failure.repro
        }
        return [narrow, self._verify] if narrow else [self._verify]

    def _bisect(self, line: Sequence[str], commands: Commands) -> Search | None:
        """None if these commands do not tell the green end from the red one."""
        good, bad = 0, len(line) - 1
        for position, expected in ((bad, "failed"), (good, "passed")):
            if (verdict := self._verdict(line[position], commands)) != expected:
                return None if verdict else Search(line[1:], finished=False)
        while bad - good > 1:
            middle = (good + bad) // 2
            verdict = self._verdict(line[middle], commands)
            if verdict not in ("passed", "failed"):
                return Search(line[good + 1 : bad + 1], finished=verdict is not None)
            good, bad = (middle, bad) if verdict == "passed" else (good, middle)
        return Search([line[bad]], failed_here=True)

    def _verdict(self, commit: str, commands: Commands) -> str | None:
        """None when it had to start a trial to find out. A single failure may be a flake, so it takes two."""
        tree = self._clone.tree_of(commit)
        attempts = self._trials.attempts(tree, commands)
        if attempts and [attempt.verdict for attempt in attempts] != ["failed"]:
            return attempts[-1].verdict
        self._trials.start(commit, tree, commands, f"{commit[:8]}, to find what broke main")
        return None
