"""Starts the owner's own fixer command on people's pull requests that need a fix. The promoter fixes the fleet's."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from squid_bot.box.status import BoxStatus
from squid_bot.clock import MINUTE
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Command, Config
from squid_bot.files import remove_tree, write_atomically
from squid_bot.forge.model import PullRequest
from squid_bot.integrase.decisions import Decision, NeedsFix
from squid_bot.integrase.facts import Facts, fixes_main
from squid_bot.jobs.job import Job, JobSpec, Step
from squid_bot.outlook import Outlook
from squid_bot.store.ledger import Ledger

BOX_WATCH_SECONDS = 3 * MINUTE
LOG = "fixer.log"


def in_order_of_need(
    planned: Sequence[tuple[PullRequest, Decision]], facts: Facts
) -> list[tuple[PullRequest, NeedsFix]]:
    """First what others wait on, then what has the fewest failing checks, then the oldest."""
    waiting = Counter(number for numbers in facts.dependencies.values() for number in numbers)

    def rank(pr: PullRequest) -> tuple[bool, int, int, int]:
        return not fixes_main(pr), -waiting[pr.number], sum(check.failed for check in pr.checks.checks), pr.number

    broken = [(pr, it) for pr, it in planned if isinstance(it, NeedsFix) and pr.number not in facts.fleet]
    return sorted(broken, key=lambda pair: rank(pair[0]))


class Fixers:
    """Each is a job named for its pull request and head, so its folder is the proof that it was started."""

    def __init__(
        self,
        config: Config,
        paths: StatePaths,
        cwd: Path,
        environment: Callable[[], Mapping[str, str]],
        read_box: Callable[[], BoxStatus],
        ledger: Ledger,
    ) -> None:
        self._config = config
        self._paths = paths
        self._folder = paths.root / "fixers"
        self._cwd = cwd
        self._environment = environment
        self._read_box = read_box
        self._ledger = ledger

    @property
    def are_wanted(self) -> bool:
        return self._config.shepherd.fixer is not None and self._config.shepherd.max_fixers > 0

    def tend(self, planned: Sequence[tuple[PullRequest, Decision]], facts: Facts) -> Outlook:
        command = self._config.shepherd.fixer
        assert command
        running = self._follow()
        if not self._config.shepherd.verify_forks:
            planned = self._without_forks(planned)
        due = [
            (pr, verdict)
            for pr, verdict in in_order_of_need(planned, facts)
            if pr.number not in running and self._job(pr).state() == "unstarted"
        ]
        room = self._config.shepherd.max_fixers - len(running)
        if due and room > 0 and self._box_is_green():
            for pr, verdict in due[:room]:
                self._start(command, pr, verdict)
        return Outlook(bool(running or due), facts.now + BOX_WATCH_SECONDS if due else None)

    def _without_forks(self, planned: Sequence[tuple[PullRequest, Decision]]) -> list[tuple[PullRequest, Decision]]:
        """A fixer has the owner's token and no sandbox, and it runs the pull request's code."""
        for pr in (pr for pr, decision in planned if pr.fork and isinstance(decision, NeedsFix)):
            if not any(event.kind == "fixer-waits" for event in self._ledger.latest(100, about=(pr.number,))):
                message = f"PR #{pr.number}: no fixer starts on a fork's code, unless you set verify_forks"
                self._ledger.add("fixer-waits", pr.number, message)
        return [(pr, decision) for pr, decision in planned if not pr.fork]

    def prune(self, before: float, live: set[int]) -> None:
        for job in self._jobs():
            if _number(job) not in live and job.state() != "running" and job.folder.stat().st_mtime < before:
                remove_tree(job.folder)

    def _jobs(self) -> list[Job]:
        return [Job(folder) for folder in sorted(self._folder.glob("[0-9]*-*"))]

    def _job(self, pr: PullRequest) -> Job:
        return Job(self._folder / f"{pr.number}-{pr.head}")

    def _box_is_green(self) -> bool:
        box = self._read_box()
        if box.verdict != "GREEN":
            self._ledger.add_unless_repeated("fixer-waits", None, f"no fixer starts while the box is {box.verdict}")
        return box.verdict == "GREEN"

    def _start(self, command: Command, pr: PullRequest, verdict: NeedsFix) -> None:
        job = self._job(pr)
        job.folder.mkdir(parents=True, exist_ok=True)
        digest = job.folder / "digest.json"
        write_atomically(digest, msgspec.json.encode(verdict.digest))
        program = self._program(command)
        step = Step(
            "fixer", (*program, str(pr.number), str(digest)), LOG, self._config.promoter.max_run_minutes * MINUTE
        )
        # The whole environment: it is the owner's command, and it has to push.
        spec = JobSpec(f"fixer of PR #{pr.number}", str(self._cwd), (step,), str(self._paths.bell))
        job.start(spec, self._environment())
        self._ledger.add("fixer-started", pr.number, f"PR #{pr.number}: started the fixer on {pr.head[:8]}")

    def _program(self, command: Command) -> tuple[str, ...]:
        if not isinstance(command, str):
            return command
        is_path = "/" in command and os.path.isfile(self._cwd / command)  # which may hold a space
        return ("sh", "-c", f'{shlex.quote(command) if is_path else command.rstrip()} "$@"', "fixer")

    def _follow(self) -> set[int]:
        """Reports each that has ended, once. Returns the pull requests whose fixer still runs."""
        running = set()
        for job in self._jobs():
            reported = job.folder / "reported"
            state = "unstarted" if reported.exists() else job.state()
            if state == "running":
                running.add(_number(job))
            elif state != "unstarted":
                self._report(job, lost=state == "lost")
                reported.touch()
        return running

    def _report(self, job: Job, lost: bool) -> None:
        if lost:
            job.sweep()
        progress, number = job.progress(), _number(job)
        result = progress.step("fixer") if progress else None
        if result and result.ok:
            self._ledger.add("fixer-ended", number, f"PR #{number}: the fixer finished")
            return
        fates = {124: "ran out of time", 126: "could not be run", 127: "was not found"}
        fate = fates.get(result.exit_code, f"exited with {result.exit_code}") if result else "was killed"
        self._ledger.add("fault", number, f"PR #{number}: the fixer {fate}; see {job.folder / LOG}")


def _number(job: Job) -> int:
    return int(job.folder.name.partition("-")[0])
